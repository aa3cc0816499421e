// A warp blends a tile of 8 x 8 pixels, and waits for no other. Its lanes stage 32 splats in shared
// memory, one each, and then all go through them with two pixels each.
#include "core/cuda/launch.cuh"
#include "gaussians/blend/blend.h"
#include "gaussians/blend/tile_queue.cuh"

namespace backlit::gaussians {
namespace {

template <class Real, int C>
struct alignas(16) StagedSplat {
  SplatInTile<Real> shape;
  uint32_t position;
  Real depth;
  Vec<Real, C> value;
};

/// So many splats are blended between two looks at whether all pixels have stopped.
constexpr int kUnrolled = 4;

template <class Real, int C>
__global__ __launch_bounds__(kBlendThreads) void blend_tiles(const Blend<Real> blend) {
  using Queue = TileQueue<false>;
  __shared__ QueuedSplat queued[kTilesPerBlock][Queue::kCapacity];
  __shared__ StagedSplat<Real, C> staging[kTilesPerBlock][warp::kSize];
  StagedSplat<Real, C>* const staged = staging[block::warp_index()];

  const Tile tile = tile_of_warp(blend.bins);
  if (blend.pixel(tile, 0, 0) < 0) return;
  const auto [x, y] = first_pixel_of_lane();
  Pixel<Real, C> pixels[2];
  Real max_depths[2];
  BACKLIT_UNROLL
  for (int i = 0; i < 2; ++i) {
    pixels[i] = blend.template start<C>(tile, blend.pixel(tile, x + i, y));
    max_depths[i] = blend.max_depth(blend.pixel(tile, x + i, y));
  }

  Queue queue(blend.bins, tile, tile.bin.end, queued[block::warp_index()]);
  FetchedSplat<Real, C> next{};
  int count = next.fetch(queue, blend, tile);
  bool open = true;
  while (count > 0 && open) {
    const bool exists = warp::lane() < count;
    warp::sync();
    staged[warp::lane()] = {exists ? SplatInTile<Real>::of(next.mean, next.footprint, tile.place)
                                   : SplatInTile<Real>::none(),
                            next.queued.position,
                            C != kColorOnly && exists ? blend.depth(next.queued.row) : 0,
                            next.value};
    warp::sync();
    const StagedSplat<Real, C>* const last = staged + count;
    count = next.fetch(queue, blend, tile);

    for (const StagedSplat<Real, C>* group = staged; group < last && open; group += kUnrolled) {
      BACKLIT_UNROLL
      for (int k = 0; k < kUnrolled; ++k) {
        const StagedSplat<Real, C> splat = group[k];
        const auto row = splat.shape.row(static_cast<Real>(y));
        BACKLIT_UNROLL
        for (int i = 0; i < 2; ++i) {
          pixels[i].blend(splat.shape.sample(row, static_cast<Real>(x + i)), splat.position,
                          splat.value, blend.max_alpha,
                          C != kColorOnly && splat.depth > max_depths[i]);
        }
      }
      open = warp::any(max(pixels[0].end, pixels[1].end) == tile.bin.end);
    }
  }

  BACKLIT_UNROLL
  for (int i = 0; i < 2; ++i) blend.finish(tile, blend.pixel(tile, x + i, y), pixels[i]);
}

}  // namespace

template <class Real>
void schedule(Cuda& cuda, const Blend<Real>& blend) {
  with_width(blend, [&]<int C>() {
    launch(cuda, blend_tiles<Real, C>, {blend_blocks(blend.bins), kBlendThreads}, blend);
  });
}

template void schedule(Cuda&, const Blend<float>&);
template void schedule(Cuda&, const Blend<double>&);

}  // namespace backlit::gaussians
