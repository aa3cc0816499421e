// Each tile's candidates, nearest first, in a pool whose size is fixed before their number is
// known. A tile that finds no room goes without a list, and its rays take a slower route.
#pragma once

#include "core/atomic.h"
#include "core/cuda/launch.cuh"
#include "core/cuda/warp_sort.cuh"
#include "tiles/tiling.h"

namespace backlit::tiles {

/// A block of threads makes one tile's list.
class TileLists {
 public:
  struct alignas(16) Span {
    int64_t first, count;
  };

  /// Only the part of the pool that is used is touched.
  TileLists(Cuda& cuda, int64_t tile_count, int64_t capacity)
      : tile_count_(tile_count),
        capacity_(capacity),
        pool_(cuda.scratch<Candidate>(capacity_)),
        spans_(cuda.scratch<Span>(tile_count)),
        demand_(cuda.zeroed_scratch<uint64_t>(1)),
        classes_(cuda.scratch<uint32_t>(kLengthClasses * tile_count)),
        class_sizes_(cuda.zeroed_scratch<uint32_t>(kLengthClasses)),
        all_or_none_(cuda.context().deterministic) {}

  /// Room for a tile's list, or null. All its threads must call this together.
  [[nodiscard]] BACKLIT_DEVICE Candidate* claim(int64_t tile, uint32_t count) const {
    __shared__ int64_t first;
    if (threadIdx.x == 0) {
      first = count > 0 ? static_cast<int64_t>(atomic_add(demand_, count)) : 0;
      record(tile, {first, count});
    }
    __syncthreads();
    return first + count <= capacity_ ? pool_ + first : nullptr;
  }

  /// Claims room for a finished list, and copies it there.
  BACKLIT_DEVICE void store(int64_t tile, const Candidate* list, uint32_t count) const {
    Candidate* room = claim(tile, count);
    for (uint32_t i = threadIdx.x; room != nullptr && i < count; i += blockDim.x) room[i] = list[i];
  }

  /// The same for a block of one warp, and up to `Most` candidates in no order. They are sorted as
  /// 32-bit keys, for which their distances are rounded down a little.
  template <uint32_t Most, uint32_t kPlaces = 2 * warp::kSize>
  BACKLIT_DEVICE void sort_and_store(int64_t tile, const Candidate* list, uint32_t count) const {
    if constexpr (kPlaces < Most) {
      if (count > kPlaces) return sort_and_store<Most, 2 * kPlaces>(tile, list, count);
    }
    constexpr int kEach = kPlaces / warp::kSize;
    uint32_t keys[kEach];
    BACKLIT_UNROLL
    for (int j = 0; j < kEach; ++j) {
      const uint32_t i = j * warp::kSize + warp::lane();
      keys[j] = i < count ? (2 * bit_cast<uint32_t>(list[i].nearest()) & ~(kPlaces - 1)) | i : ~0U;
    }
    warp::sort(keys);
    Candidate* room = claim(tile, count);
    BACKLIT_UNROLL
    for (int j = 0; j < kEach; ++j) {
      const uint32_t i = warp::lane() * kEach + j;
      if (room == nullptr || i >= count) return;
      const auto nearest = bit_cast<float>((keys[j] & ~(kPlaces - 1)) / 2);
      room[i] = Candidate::of(list[keys[j] % kPlaces].row(), nearest);
    }
  }

  /// Leaves a tile without a list.
  BACKLIT_DEVICE void refuse(int64_t tile) const {
    if (threadIdx.x == 0) record(tile, {capacity_ + 1, 0});
  }

  [[nodiscard]] BACKLIT_DEVICE Span& span(int64_t tile) const { return spans_[tile]; }

  /// Null if the tile has no list.
  [[nodiscard]] BACKLIT_DEVICE const Candidate* list(int64_t tile) const {
    const auto [first, count] = spans_[tile];
    const bool fits = first + count <= capacity_;
    return fits && (!all_or_none_ || static_cast<int64_t>(*demand_) <= capacity_) ? pool_ + first
                                                                                  : nullptr;
  }

  /// The tile whose turn it is, if the longest lists go first. All lanes must call this together.
  [[nodiscard]] BACKLIT_DEVICE int64_t longest_first(uint32_t turn) const {
    static_assert(kLengthClasses == warp::kSize);
    const uint32_t size = class_sizes_[warp::lane()];
    const uint32_t end = warp::prefix_sum(size);
    const int own = count_bits(warp::ballot(end <= turn));
    return classes_[own * tile_count_ + (turn - warp::read(end - size, own))];
  }

 private:
  BACKLIT_DEVICE void record(int64_t tile, const Span& span) const {
    spans_[tile] = span;
    const int own = length_class(static_cast<uint32_t>(span.count));
    classes_[own * tile_count_ + atomic_add(class_sizes_ + own, 1)] = static_cast<uint32_t>(tile);
  }

  int64_t tile_count_, capacity_;
  Candidate* pool_;
  Span* spans_;
  uint64_t* demand_;   // What all tiles together have asked of the pool.
  uint32_t* classes_;  // The tiles of each `length_class`.
  uint32_t* class_sizes_;
  bool all_or_none_;  // Which tiles miss out is a race, so in deterministic mode all do.
};

}  // namespace backlit::tiles
