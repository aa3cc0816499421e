// A warp goes back through its tile's splats four at a time, from the last that any pixel took.
//
// First each lane unblends the four from its two pixels, and leaves their terms in shared memory.
// Then each lane sums one row of pixels for one splat, so that only eight lanes' sums remain to be
// shuffled together. That takes a third fewer instructions than summing each splat over the warp.
#include "core/cuda/launch.cuh"
#include "gaussians/blend/blend.h"
#include "gaussians/blend/tile_queue.cuh"

namespace backlit::gaussians {
namespace {

constexpr int kGroup = warp::kSize / kTileSize;

template <class Real, int C>
struct alignas(16) StagedSplat {
  SplatInTile<Real> shape;
  QueuedSplat queued;
  Vec4<Real> factors;
  Vec<Real, C> value;
};

/// The terms of a lane's two pixels.
template <class Real>
struct alignas(16) TermPair {
  PixelTerm<Real> of[2];
};

template <class Real, int C>
struct WarpMemory {
  QueuedSplat queued[TileQueue<true>::kCapacity];
  StagedSplat<Real, C> staged[warp::kSize];
  TermPair<Real> terms[kGroup][warp::kSize];
};

template <class Real, int C, bool kAbsolute>
__global__ __launch_bounds__(kBlendThreads) void unblend_tiles(const BlendBackward<Real> adjoint) {
  using Sums = SplatSums<Real, C, kAbsolute>;
  constexpr int kTotals = divide_up(Sums::kCount, kTileSize);
  __shared__ WarpMemory<Real, C> block_memory[kTilesPerBlock];
  auto& [queued, staged, terms] = block_memory[block::warp_index()];

  const Tile tile = tile_of_warp(adjoint.bins);
  if (adjoint.pixel(tile, 0, 0) < 0) return;
  const auto [x, y] = first_pixel_of_lane();
  int64_t numbers[2];
  Vec<Real, C> grads[2];
  PixelAdjoint<Real> pixels[2];
  BACKLIT_UNROLL
  for (int i = 0; i < 2; ++i) {
    numbers[i] = adjoint.pixel(tile, x + i, y);
    grads[i] = adjoint.template grad_pixel<C>(numbers[i]);
    pixels[i] = adjoint.template start<C, kAbsolute>(tile, numbers[i], grads[i]);
  }
  if (adjoint.grad_background) {
    const Real total =
        warp::sum_each(pixels[0].transmittance * grads[0] + pixels[1].transmittance * grads[1]);
    adjoint.add_to_background(tile, warp::lane(), total);
  }

  Vec<Real, C> grads_of_row[kTileSize];
  BACKLIT_UNROLL
  for (int i = 0; i < kTileSize; ++i)
    grads_of_row[i] = warp::read(grads[i % 2], i / 2 * kTileSize + y);
  Destination<Real> destinations[kTotals];
  BACKLIT_UNROLL
  for (int k = 0; k < kTotals; ++k) {
    destinations[k] = adjoint.template destination<C, kAbsolute>(tile, k * kTileSize + y);
  }

  TileQueue<true> queue(adjoint.bins, tile, warp::maximum(max(pixels[0].end, pixels[1].end)),
                        queued);
  // A lane that gets no splat is shaded like the others, so it needs a row of this view.
  FetchedSplat<Real, C> next{{static_cast<uint32_t>(tile.place.view * adjoint.splats.count)}};
  int count = next.fetch(queue, adjoint, tile);
  while (count > 0) {
    const int staged_count = count;
    warp::sync();
    staged[warp::lane()] = {warp::lane() < count
                                ? SplatInTile<Real>::of(next.mean, next.footprint, tile.place)
                                : SplatInTile<Real>::none(),
                            next.queued, Sums::factors(next.footprint), next.value};
    count = next.fetch(queue, adjoint, tile);

    for (int first = 0; first < staged_count; first += kGroup) {
      warp::sync();
      TermPair<Real> pairs[kGroup];
      BACKLIT_UNROLL
      for (int k = 0; k < kGroup; ++k) {
        const StagedSplat<Real, C> splat = staged[first + k];
        const auto row = splat.shape.row(static_cast<Real>(y));
        BACKLIT_UNROLL
        for (int i = 0; i < 2; ++i) {
          pairs[k].of[i] = pixels[i].unblend(
              splat.shape.sample(row, static_cast<Real>(x + i)), splat.queued.position,
              adjoint.template shade<C, kAbsolute>(tile, numbers[i], grads[i], splat.queued.row,
                                                   splat.value),
              adjoint.max_alpha);
        }
      }
      BACKLIT_UNROLL
      for (int k = 0; k < kGroup; ++k) terms[k][warp::lane()] = pairs[k];
      warp::sync();

      const int k = warp::lane() / kTileSize;
      const StagedSplat<Real, C> splat = staged[first + k];
      const auto row = splat.shape.row(static_cast<Real>(y));
      Sums sums;
      BACKLIT_UNROLL
      for (int i = 0; i < kTileSize; i += 2) {
        const TermPair<Real> pair = terms[k][i / 2 * kTileSize + y];
        sums.add(splat.shape, row, static_cast<Real>(i), pair.of[0], grads_of_row[i]);
        sums.add(splat.shape, row, static_cast<Real>(i + 1), pair.of[1], grads_of_row[i + 1]);
      }
      const auto totals =
          warp::sum_in_groups<kTileSize>(sums.columns(splat.shape, row, splat.factors));
      BACKLIT_UNROLL
      for (int i = 0; i < kTotals; ++i) {
        if (first + k < staged_count) destinations[i].add(splat.queued.row, totals[i]);
      }
    }
  }
}

}  // namespace

template <class Real>
void schedule(Cuda& cuda, const BlendBackward<Real>& adjoint) {
  with_width(adjoint, [&]<int C>() {
    launch(cuda,
           adjoint.grad_absolute ? unblend_tiles<Real, C, true> : unblend_tiles<Real, C, false>,
           {blend_blocks(adjoint.bins), kBlendThreads}, adjoint);
  });
}

template void schedule(Cuda&, const BlendBackward<float>&);
template void schedule(Cuda&, const BlendBackward<double>&);

}  // namespace backlit::gaussians
