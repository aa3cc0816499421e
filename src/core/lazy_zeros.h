// Memory that counts as zeros, and is cleared a block at a time as it is first used. A CPU thread's
// copy of a large gradient then costs only as much as the thread adds to.
#pragma once

#include <cstring>

#include "core/portable.h"

namespace backlit {

struct LazyZeros {
  static constexpr std::size_t kBlock = 2048;

  char* bytes;      ///< Whole blocks.
  uint8_t* is_set;  ///< For each block; zeros to begin with.

  /// Readies the blocks from one address to another, which are at most a block apart.
  void touch(const void* first, const void* last) const {
    const auto from = static_cast<std::size_t>(static_cast<const char*>(first) - bytes) / kBlock;
    const auto to = static_cast<std::size_t>(static_cast<const char*>(last) - bytes) / kBlock;
    if ((is_set[from] & is_set[to]) == 0) clear(from, to);
  }

 private:
  BACKLIT_HD_COLD void clear(std::size_t from, std::size_t to) const {
    for (std::size_t block = from; block <= to; ++block) {
      if (is_set[block] == 0) memset(bytes + block * kBlock, 0, kBlock);
      is_set[block] = 1;
    }
  }
};

}  // namespace backlit
