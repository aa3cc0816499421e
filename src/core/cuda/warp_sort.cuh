// A warp's bitonic sort, in registers.
#pragma once

#include "core/cuda/warp.cuh"

namespace backlit::warp {

/// Each lane ends up with `N` keys in a row, and lane 0 with the least. N is a power of two.
template <int N>
BACKLIT_DEVICE void sort(uint32_t (&keys)[N]) {
  // Orders each key of a lane with the one whose place differs by these bits.
  const auto within_lanes = [&](int flip) {
    BACKLIT_UNROLL
    for (int i = 0; i < N; ++i) {
      if (i > (i ^ flip)) continue;
      const uint32_t lesser = min(keys[i], keys[i ^ flip]);
      keys[i ^ flip] = max(keys[i], keys[i ^ flip]);
      keys[i] = lesser;
    }
  };
  const auto across_lanes = [&](int lane_flip, int flip) {
    const bool is_lower = lane() < (lane() ^ lane_flip);
    uint32_t others[N];
    BACKLIT_UNROLL
    for (int i = 0; i < N; ++i) others[i] = __shfl_xor_sync(kAllLanes, keys[i ^ flip], lane_flip);
    BACKLIT_UNROLL
    for (int i = 0; i < N; ++i) {
      keys[i] = is_lower ? min(keys[i], others[i]) : max(keys[i], others[i]);
    }
  };
  const auto merge_within_lanes = [&](int size) {
    BACKLIT_UNROLL
    for (int bit = 6; bit >= 0; --bit) {
      if (1 << bit < size) within_lanes(1 << bit);
    }
  };

  BACKLIT_UNROLL
  for (int bit = 1; 1 << bit <= N; ++bit) {
    within_lanes((1 << bit) - 1);
    merge_within_lanes(1 << (bit - 1));
  }
  BACKLIT_DO_NOT_UNROLL
  for (int lanes = 2; lanes <= kSize; lanes *= 2) {
    across_lanes(lanes - 1, N - 1);
    BACKLIT_DO_NOT_UNROLL
    for (int stride = lanes / 4; stride > 0; stride /= 2) across_lanes(stride, 0);
    merge_within_lanes(N);
  }
}

}  // namespace backlit::warp
