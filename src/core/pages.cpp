#include "core/pages.h"

#include <memory>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace backlit {

void expect_writes([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#if defined(MADV_HUGEPAGE)
  constexpr std::size_t kHugePage = std::size_t{1} << 21;
  if (std::align(kHugePage, kHugePage, data, bytes) != nullptr) {
    madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
}

void expect_writes(const Context& context, std::initializer_list<MutableArray> outputs) {
  if (context.device != Device::Cpu || context.dry_run) return;
  for (const MutableArray& output : outputs) {
    if (output) expect_writes(output.as<void>(), output.bytes());
  }
}

}  // namespace backlit
