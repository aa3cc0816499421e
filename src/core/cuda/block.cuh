// What the threads of a block do together.
#pragma once

#include "core/atomic.h"
#include "core/cuda/warp.cuh"

namespace backlit::block {

BACKLIT_DEVICE int warp_index() { return static_cast<int>(threadIdx.x / warp::kSize); }

/// The sum of the values of this thread and those below it, in a block of `Warps` warps. It is a
/// barrier, and another must come before the next call.
template <int Warps, class T>
BACKLIT_DEVICE T prefix_sum(T value) {
  __shared__ T totals[Warps];
  value = warp::prefix_sum(value);
  if (warp::lane() == warp::kSize - 1) totals[warp_index()] = value;
  __syncthreads();
  BACKLIT_UNROLL
  for (int i = 0; i < Warps - 1; ++i) value += i < warp_index() ? totals[i] : 0;
  return value;
}

/// Gives each thread that `wants` one a slot of its own. A warp's lanes must call this together.
BACKLIT_DEVICE uint32_t take_slot(uint32_t& taken, bool wants) {
  const uint32_t takers = warp::ballot(wants);
  const bool asks = warp::lane() == 0 && takers != 0;
  const uint32_t first = asks ? atomic_add(&taken, count_bits(takers)) : 0;
  return warp::read(first, 0) + count_bits(takers & warp::lanes_below());
}

/// A block's bitonic sort. Its comparisons all face one way, so that it needs no padding.
template <class Item>
BACKLIT_DEVICE void sort(Item* list, uint32_t count) {
  for (uint32_t half = 1; half < count; half *= 2) {
    for (uint32_t stride = half; stride > 0; stride /= 2) {
      const uint32_t flip = stride == half ? 2 * half - 1 : stride;
      for (uint32_t pair = threadIdx.x;; pair += blockDim.x) {
        const uint32_t i = 2 * pair - (pair & (stride - 1));
        if (i >= count) break;
        const uint32_t j = i ^ flip;
        if (j >= count) continue;
        const Item a = list[i];
        const Item b = list[j];
        if (b < a) {
          list[i] = b;
          list[j] = a;
        }
      }
      // Short strides stay within the 64 items of a warp.
      const uint32_t next = stride > 1 ? stride / 2 : 2 * half;
      if (max(stride, next) > warp::kSize) __syncthreads();
      else warp::sync();
    }
  }
  __syncthreads();
}

}  // namespace backlit::block
