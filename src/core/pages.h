// A large array that was just allocated has no memory behind it yet, and the first write to each
// page traps into the kernel. With pages of 4 KiB that takes longer than most operators do.
#pragma once

#include <initializer_list>

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit {

/// Asks for huge pages behind host memory that is about to be written whole. It is only advice.
void expect_writes(void* data, std::size_t bytes);

/// The same for a call's outputs, if it runs on the CPU. Absent ones are skipped.
void expect_writes(const Context& context, std::initializer_list<MutableArray> outputs);

}  // namespace backlit
