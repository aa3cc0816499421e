// Adding a warp's terms to global sums in as few atomics as there are destinations.
#pragma once

#include "core/accumulator.h"
#include "core/cuda/warp.cuh"
#include "volumes/field/field.h"

namespace backlit::volumes {

/// Sums the terms of a warp's lanes into one box's grid, through shared memory.
///
/// Neighbouring rays share cells, but summing 8 corners times N channels across lanes would take a
/// shuffle for each, several times over. So the work is transposed. The terms are sorted by cell
/// and dealt in four equal shares to the quarters of the warp, in which each lane takes one corner.
/// It runs through its share, and makes one atomic addition whenever the cell changes.
template <class Real, int N>
class Scatter {
 public:
  BACKLIT_DEVICE void add(const Accumulator<Real>& sums, const VoxelGrid<Real>& grid, BoxId box,
                          const NodeTerms<Real, N>& own, bool active) {
    const int total = count_bits(warp::ballot(active));
    const int share = static_cast<int>(divide_up<uint32_t>(total, kQuarters));

    // The first lane of each cell reserves places for all of them. Idle lanes come last.
    const uint32_t peers = warp::match(active ? own.stencil.node : kGoesOn);
    const int rank = count_bits(peers & warp::lanes_below());
    const int reserved = active && rank == 0 ? count_bits(peers) : 0;
    const int before = warp::read(warp::prefix_sum(reserved) - reserved, lowest_bit(peers));
    int turn = (active ? before : total) + rank;

    // Shares are interleaved, which spreads each turn's reads over the banks.
    int slot = 0;
    BACKLIT_UNROLL
    for (int quarters = 2; quarters > 0; --quarters) {
      if (turn < quarters * share) continue;
      turn -= quarters * share;
      slot += quarters;
    }
    if (turn < share) {
      slot += turn * kQuarters;
      AlignedRow<Real, kCorners> weights;
      BACKLIT_UNROLL
      for (int c = 0; c < kCorners; ++c) weights.value[c] = own.stencil.weight(c);
      const bool ends_cell = active && (rank + 1 == count_bits(peers) || turn + 1 == share);
      weights_[slot] = weights;
      terms_[slot] = {own.terms};
      nodes_[slot] = ends_cell ? own.stencil.node : kGoesOn;
    }
    warp::sync();

    const uint32_t to_corner = grid.offset(warp::lane() % kCorners);
    Vec<Real, N> sum{};
    if (sums.mode == SumMode::Atomic) {
      // The hottest loop of the backward pass, so the mode is tested outside it.
      Real* rows = sums.sums + grid.row(box, 0) * N;
      BACKLIT_UNROLL
      for (int i = 0; i < kTurns; ++i) {
        if (i == share) break;
        take_turn(i, sum, [&](uint32_t node, const auto& total) {
          atomic_add_row(rows, to_corner + node, total);
        });
      }
    } else {
      BACKLIT_DO_NOT_UNROLL
      for (int i = 0; i < share; ++i) {
        take_turn(i, sum, [&](uint32_t node, const auto& total) {
          sums.add_row(grid.row(box, to_corner + node), total);
        });
      }
    }
    warp::sync();
  }

 private:
  static constexpr int kQuarters = warp::kSize / kCorners;
  static constexpr int kTurns = warp::kSize / kQuarters;
  static constexpr uint32_t kGoesOn = ~0U;

  template <class Flush>
  BACKLIT_DEVICE void take_turn(int turn, Vec<Real, N>& sum, const Flush& flush) const {
    const int slot = turn * kQuarters + warp::lane() / kCorners;
    const AlignedRow<Real, N> terms = terms_[slot];
    const Vec<Real, N> total = sum + weights_[slot].value[warp::lane() % kCorners] * terms.value;
    const uint32_t node = nodes_[slot];
    BACKLIT_UNROLL
    for (int i = 0; i < N; ++i) sum[i] = node == kGoesOn ? total[i] : 0;
    if (node != kGoesOn) flush(node, total);
  }

  AlignedRow<Real, kCorners> weights_[warp::kSize];
  AlignedRow<Real, N> terms_[warp::kSize];
  uint32_t nodes_[warp::kSize];  ///< kGoesOn where no cell ends.
};

/// Adds all lanes' `terms` to a row.
template <class Real, int N>
BACKLIT_DEVICE void add_from_warp(const Accumulator<Real>& sums, int64_t row,
                                  const Vec<Real, N>& terms) {
  constexpr int kHalfWarp = warp::kSize / 2;
  static_assert(N <= kHalfWarp);
  Vec<Real, kHalfWarp> padded{};
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) padded[i] = terms[i];
  const Real total = warp::sum_each(padded);
  if (warp::lane() < N) sums.add(row * N + warp::lane(), total);
}

}  // namespace backlit::volumes
