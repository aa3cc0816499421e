// Morton codes, and the binary radix tree over them.
#pragma once

#include "core/vec.h"

namespace backlit {

/// Moves bit b of a 21-bit number to bit 3b.
BACKLIT_HD uint64_t spread_bits(uint64_t x) {
  x = (x | x << 32) & 0x001f00000000ffffU;
  x = (x | x << 16) & 0x001f0000ff0000ffU;
  x = (x | x << 8) & 0x100f00f00f00f00fU;
  x = (x | x << 4) & 0x10c30c30c30c30c3U;
  return (x | x << 2) & 0x1249249249249249U;
}

/// The code of the nearest cell of the unit cube, at up to 21 `bits` an axis, with x leading.
BACKLIT_HD uint64_t morton_code(const Vec3<float>& point, int bits) {
  const auto cells = static_cast<float>(1 << bits);
  uint64_t code = 0;
  BACKLIT_UNROLL
  for (int i = 0; i < 3; ++i) {
    code = code << 1 | spread_bits(static_cast<uint32_t>(clamp(point[i] * cells, 0.0F, cells - 1)));
  }
  return code;
}

/// `bits` must not be zero.
BACKLIT_HD int leading_zeros(uint64_t bits) {
#if defined(__CUDA_ARCH__)
  return __clzll(static_cast<long long>(bits));
#else
  return std::countl_zero(bits);
#endif
}

/// The children of a branch: a branch if not negative, else the leaf at sorted position ~child.
/// Of the `count` - 1 branches, 0 is the root. Equal codes are told apart by their positions.
template <class Code>
BACKLIT_HD Vec2<int32_t> radix_children(const Code* codes, int64_t count, int64_t branch) {
  const auto shared_prefix = [&](int64_t other) {
    if (other < 0 || other >= count) return -1;
    const auto difference = static_cast<uint64_t>(codes[branch] ^ codes[other]);
    return difference != 0 ? leading_zeros(difference) : 64 + leading_zeros(branch ^ other);
  };

  // The branch's range of leaves starts at its own position, and runs towards the closer neighbour.
  const int direction = shared_prefix(branch + 1) > shared_prefix(branch - 1) ? 1 : -1;
  const int outside = shared_prefix(branch - direction);
  int64_t limit = 2;
  while (shared_prefix(branch + limit * direction) > outside) limit *= 2;

  const auto last_sharing_more_than = [&](int prefix) {
    int64_t last = branch;
    for (int64_t stride = limit / 2; stride > 0; stride /= 2) {
      if (shared_prefix(last + stride * direction) > prefix) last += stride * direction;
    }
    return last;
  };
  const int64_t end = last_sharing_more_than(outside);

  // It splits where the first bit that its leaves do not share changes.
  const auto left =
      static_cast<int32_t>(last_sharing_more_than(shared_prefix(end)) + (direction < 0 ? -1 : 0));
  const int32_t right = left + 1;
  return {left == min(branch, end) ? ~left : left, right == max(branch, end) ? ~right : right};
}

}  // namespace backlit
