// The way in from JAX: one XLA FFI handler per platform, which serves every entry point.
#pragma once

#include <vector>

namespace backlit::bindings {

struct XlaHandler {
  const char* platform;  ///< As JAX names it.
  void* function;
};

/// Empty if the module was built without XLA's headers.
std::vector<XlaHandler> xla_handlers();

}  // namespace backlit::bindings
