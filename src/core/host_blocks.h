// The CPU's scratch memory. Mapping fresh pages, and unmapping them again, takes as long as an
// operator and gains little from threads. So large blocks are kept for the next few calls.
#pragma once

#include <cstddef>
#include <memory>

namespace backlit {

struct HostBlock {
  struct Free {
    void operator()(void* memory) const;
  };

  /// Aligned to a cache line.
  static HostBlock take(std::size_t bytes);
  static void give_back(HostBlock block);

  std::unique_ptr<void, Free> memory;
  std::size_t bytes;
};

}  // namespace backlit
