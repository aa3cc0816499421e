// How a warp finds its tile's splats among those of the bin, 32 at a time and in order.
#pragma once

#include "core/cuda/block.cuh"
#include "gaussians/bin/bins.h"

namespace backlit::gaussians {

inline constexpr int kTilesPerBlock = 4;
inline constexpr int kBlendThreads = kTilesPerBlock * warp::kSize;

/// A block's four tiles make a square, and so share many splats in the L1 cache.
BACKLIT_DEVICE Tile tile_of_warp(const Bins& bins) {
  const int square = blockIdx.x % 4;
  const int x = square % 2 * 2 + block::warp_index() % 2;
  const int y = square / 2 * 2 + block::warp_index() / 2;
  return bins.tile(blockIdx.x / 4, y * kTilesAcrossBin + x);
}

inline int64_t blend_blocks(const Bins& bins) {
  return bins.tiling.count * (kTilesPerBin / kTilesPerBlock);
}

/// A lane has two pixels of a row, from this one on.
BACKLIT_DEVICE Vec2<int> first_pixel_of_lane() { return {warp::lane() / 8 * 2, warp::lane() % 8}; }

struct alignas(8) QueuedSplat {
  uint32_t row, position;
};

template <bool kBackwards>
class TileQueue {
 public:
  /// A lane tests four entries at a time.
  static constexpr int kCapacity = 5 * warp::kSize;

  /// It goes through the bin's positions below `end`, with room for kCapacity in `slots`.
  BACKLIT_DEVICE TileQueue(const Bins& bins, const Tile& tile, uint32_t end, QueuedSplat* slots)
      : bins_(bins),
        tile_(tile),
        end_(end),
        slots_(slots),
        groups_(end > tile.bin.begin ? divide_up(end, 4) - tile.bin.begin / 4 : 0) {}

  /// Gives the first lanes the next splats, and returns their number: 32 but for the last.
  BACKLIT_DEVICE int pop(QueuedSplat& splat) {
    if (tail_ - head_ < warp::kSize && groups_ > 0) refill();
    const int count = min(tail_ - head_, warp::kSize);
    if (warp::lane() < count) splat = slots_[head_ + warp::lane()];
    head_ += count;
    return count;
  }

 private:
  BACKLIT_DEVICE void refill() {
    const bool moves = head_ + warp::lane() < tail_;
    const QueuedSplat moved = moves ? slots_[head_ + warp::lane()] : QueuedSplat{};
    warp::sync();
    if (moves) slots_[warp::lane()] = moved;
    tail_ -= head_;
    head_ = 0;
    for (; tail_ < warp::kSize && groups_ > 0; groups_ -= warp::kSize) push_next_groups();
    warp::sync();
  }

  BACKLIT_DEVICE void push_next_groups() {
    const int remaining = groups_ - warp::lane();
    const uint32_t group =
        kBackwards ? tile_.bin.begin / 4 + remaining - 1 : divide_up(end_, 4) - remaining;
    Vec4<uint32_t> rows{};
    uint32_t touching = 0;
    if (remaining > 0) {
      const bool listed = tile_.bin.listed != 0;
      rows = load_row<4>(listed ? bins_.rows : bins_.order, group);
      touching = listed ? test_masks(group) : test_boxes(group);
      // The first and the last group reach into other bins' lists.
      if (4 * group < tile_.bin.begin) touching &= ~0U << tile_.bin.begin % 4;
      if (4 * group + 4 > end_) touching &= ~(~0U << end_ % 4);
    }

    const int reached = warp::prefix_sum(count_bits(touching));
    int slot = tail_ + reached - count_bits(touching);
    BACKLIT_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int k = kBackwards ? 3 - i : i;
      if ((touching >> k & 1) != 0) slots_[slot++] = {rows[k], 4 * group + k};
    }
    tail_ += warp::read(reached, warp::kSize - 1);
  }

  [[nodiscard]] BACKLIT_DEVICE uint32_t test_masks(uint32_t group) const {
    const auto pairs = bit_cast<Vec2<uint32_t>>(load_row<4>(bins_.masks, group));
    const uint32_t bits = (pairs.x >> tile_.bit & 0x10001U) | (pairs.y >> tile_.bit & 0x10001U)
                                                                  << 2;
    return (bits | bits >> 15) & 0xfU;
  }

  [[nodiscard]] BACKLIT_DEVICE uint32_t test_boxes(uint32_t group) const {
    uint32_t bits = 0;
    BACKLIT_UNROLL
    for (int k = 0; k < 4; ++k) {
      const TileBox box = bins_.boxes[4 * group + k];
      bits |= box.contains(tile_.coordinates()) ? 1U << k : 0;
    }
    return bits;
  }

  const Bins& bins_;
  const Tile& tile_;
  uint32_t end_;
  QueuedSplat* slots_;
  int groups_;  ///< Of four entries, that are still to be tested.
  int head_ = 0, tail_ = 0;
};

/// What a lane reads of one splat. The loads for the next 32 are in flight while 32 are blended.
template <class Real, int C>
struct FetchedSplat {
  QueuedSplat queued;
  Vec2<Real> mean;
  Footprint<Real> footprint;
  Vec<Real, C> value;

  /// Returns how many lanes got one.
  template <class Queue, class Pass>
  BACKLIT_DEVICE int fetch(Queue& queue, const Pass& pass, const Tile& tile) {
    const int count = queue.pop(queued);
    if (warp::lane() < count) {
      mean = pass.splats.mean(queued.row);
      footprint = pass.splats.footprint(queued.row);
      value = pass.template value<C>(tile.place.view, queued.row);
    }
    return count;
  }
};

}  // namespace backlit::gaussians
