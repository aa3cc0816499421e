// Each tile's candidates, nearest first, in a pool whose size is fixed before their number is
// known. A tile that finds no room goes without a list, and its rays take a slower route.
#pragma once

#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
#include "ellipsoids/tiles/tiling.h"

namespace backlit::ellipsoids {

/// A block of threads makes one tile's list.
class TileLists {
 public:
  struct alignas(16) Span {
    int64_t first, count;
  };
  static constexpr int64_t kNoList = int64_t{1} << 62;

  /// The pool is several times what fitted scenes need. Only the part that is used is touched.
  template <class Real>
  TileLists(Cuda& cuda, const Scene<Real>& scene, const Tiling& tiling)
      : capacity_(min(16 * scene.rows() + 512 * tiling.count, scene.primitives * tiling.count)),
        pool_(cuda.scratch<Candidate>(capacity_)),
        spans_(cuda.scratch<Span>(tiling.count)),
        demand_(cuda.zeroed_scratch<uint64_t>(1)),
        all_or_none_(cuda.context().deterministic) {}

  /// Room for the block's list, or null. All its threads must call this together.
  [[nodiscard]] BACKLIT_DEVICE Candidate* claim(uint32_t count) const {
    __shared__ int64_t first;
    if (threadIdx.x == 0) {
      first = count > 0 ? static_cast<int64_t>(atomic_add(demand_, count)) : 0;
      spans_[blockIdx.x] = {first, count};
    }
    __syncthreads();
    return first + count <= capacity_ ? pool_ + first : nullptr;
  }

  /// Claims room for a finished list, and copies it there.
  BACKLIT_DEVICE void store(const Candidate* list, uint32_t count) const {
    Candidate* room = claim(count);
    for (uint32_t i = threadIdx.x; room != nullptr && i < count; i += blockDim.x) room[i] = list[i];
  }

  [[nodiscard]] BACKLIT_DEVICE Span& span(int64_t tile) const { return spans_[tile]; }

  /// Null if the tile has no list.
  [[nodiscard]] BACKLIT_DEVICE const Candidate* list(int64_t tile) const {
    const auto [first, count] = spans_[tile];
    const bool fits = first + count <= capacity_;
    return fits && (!all_or_none_ || static_cast<int64_t>(*demand_) <= capacity_) ? pool_ + first
                                                                                  : nullptr;
  }

 private:
  int64_t capacity_;
  Candidate* pool_;
  Span* spans_;
  uint64_t* demand_;  // What all tiles together have asked of the pool.
  bool all_or_none_;  // Which tiles miss out is a race, so in deterministic mode all do.
};

/// Gives each thread that `wants` one a slot of its own. A warp's lanes must call this together.
BACKLIT_DEVICE uint32_t take_slot(uint32_t& taken, bool wants) {
  const uint32_t takers = warp::ballot(wants);
  const bool asks = warp::lane() == 0 && takers != 0;
  const uint32_t first = asks ? atomic_add(&taken, count_bits(takers)) : 0;
  return warp::read(first, 0) + count_bits(takers & warp::lanes_below());
}

/// A block's bitonic sort. Its comparisons all face one way, so that it needs no padding.
BACKLIT_DEVICE void sort_together(Candidate* list, uint32_t count) {
  for (uint32_t half = 1; half < count; half *= 2) {
    for (uint32_t stride = half; stride > 0; stride /= 2) {
      const uint32_t flip = stride == half ? 2 * half - 1 : stride;
      for (uint32_t pair = threadIdx.x;; pair += blockDim.x) {
        const uint32_t i = 2 * pair - (pair & (stride - 1));
        if (i >= count) break;
        const uint32_t j = i ^ flip;
        if (j >= count) continue;
        const Candidate a = list[i];
        const Candidate b = list[j];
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

}  // namespace backlit::ellipsoids
