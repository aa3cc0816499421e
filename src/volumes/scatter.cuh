// Adding a warp's terms to global sums in as few atomics as there are destinations.
#pragma once

#include "core/accumulator.h"
#include "core/cuda/warp.cuh"
#include "volumes/field.h"

namespace backlit::volumes {

/// Sums the splats of a warp's lanes into one box's grid, through shared memory.
///
/// Neighbouring rays share cells, but summing 8 corners times N channels across lanes would take a
/// shuffle for each, several times over. So the work is transposed. The splats are sorted by cell
/// and dealt in four equal shares to the quarters of the warp, in which each lane takes one corner.
/// It runs through its share, and makes one atomic addition whenever the cell changes.
template <class Real, int N>
class Scatter {
 public:
  BACKLIT_DEVICE void add(const Accumulator<Real>& sums, const VoxelGrid<Real>& grid, int64_t box,
                          const Splat<Real, N>& splat, bool active) {
    const int total = count_bits(warp::ballot(active));
    const int share = divide_up(total, kQuarters);

    // The first lane of each cell reserves places for all of them.
    const uint32_t peers = warp::match(active ? splat.stencil.node : -1);
    const int rank = count_bits(peers & warp::lanes_below());
    const int reserved = active && rank == 0 ? count_bits(peers) : 0;
    const int place = warp::read(warp::prefix_sum(reserved) - reserved, lowest_bit(peers)) + rank;

    if (active) {
      const int quarter = (place >= share) + (place >= 2 * share) + (place >= 3 * share);
      const int turn = place - quarter * share;
      const bool ends_cell = rank + 1 == count_bits(peers) || turn + 1 == share;
      const int slot = turn * kQuarters + quarter;
      AlignedRow<Real, kCorners> weights;
      BACKLIT_UNROLL
      for (int c = 0; c < kCorners; ++c) weights.value[c] = splat.stencil.weight(c);
      weights_[slot] = weights;
      terms_[slot] = {splat.terms};
      nodes_[slot] = ends_cell ? splat.stencil.node : -1;
    }
    warp::sync();

    const int quarter = warp::lane() / kCorners;
    const int corner = warp::lane() % kCorners;
    const int64_t first_node = box * grid.nodes + grid.offset(corner);
    const int end = kQuarters * min(share, total - quarter * share);
    Vec<Real, N> sum{};
    BACKLIT_DO_NOT_UNROLL
    for (int slot = quarter; slot < end; slot += kQuarters) {
      const AlignedRow<Real, N> terms = terms_[slot];
      sum += weights_[slot].value[corner] * terms.value;
      const int32_t node = nodes_[slot];
      if (node < 0) continue;
      sums.add_row(first_node + node, sum);
      sum = {};
    }
    warp::sync();
  }

 private:
  static constexpr int kQuarters = warp::kSize / kCorners;

  AlignedRow<Real, kCorners> weights_[warp::kSize];
  AlignedRow<Real, N> terms_[warp::kSize];
  int32_t nodes_[warp::kSize];  ///< Negative where the next splat is for the same cell.
};

/// Adds all lanes' `terms` to a row. In each round a lane keeps half of its numbers and trades away
/// the rest, so that it ends with the total of one.
template <class Real, int N>
BACKLIT_DEVICE void add_from_warp(const Accumulator<Real>& sums, int64_t row,
                                  const Vec<Real, N>& terms) {
  constexpr int kPadded = 16;
  static_assert(N <= kPadded);
  Vec<Real, kPadded> own{};
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) own[i] = terms[i];
  BACKLIT_UNROLL
  for (int half = kPadded / 2; half > 0; half /= 2) {
    const bool upper = (warp::lane() & half) != 0;
    BACKLIT_UNROLL
    for (int i = 0; i < kPadded / 2; ++i) {
      if (i >= half) continue;
      const Real low = own[i];
      const Real high = own[i + half];
      own[i] = (upper ? high : low) + warp::read(upper ? low : high, warp::lane() ^ half);
    }
  }
  const Real total = own[0] + warp::read(own[0], warp::lane() ^ kPadded);
  if (warp::lane() < N) sums.add(row * N + warp::lane(), total);
}

}  // namespace backlit::volumes
