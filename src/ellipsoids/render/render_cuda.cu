// Rendering on CUDA: a lane per pixel and a block per warp. Warps take patches from a counter until
// none is left, so that the backward pass needs a ledger per warp and not per patch.
#include "core/cuda/launch.cuh"
#include "ellipsoids/gradients.h"
#include "ellipsoids/render/patch.cuh"
#include "ellipsoids/schedules.h"

namespace backlit::ellipsoids {
namespace {

constexpr int kPatchesPerTile = kTileSize / kPatchHeight;
static_assert(kTileSize == kPatchWidth);

template <class Real>
struct WarpMemory {
  typename WarpEventQueue<Real>::Storage events;
  Stage<Real> stage;
};

/// As many as the shared memory of an H100's multiprocessor holds; each block takes 1 KiB more.
template <class Real>
constexpr int kWarpsPerMultiprocessor = 228 * 1024 / (sizeof(WarpMemory<Real>) + 1024);

template <class Real, class Problem>
__global__ __launch_bounds__(warp::kSize, kWarpsPerMultiprocessor<Real>) void render_patches(
    const Problem problem, const TileGrid<Real> grid, const TileLists lists, Ledger<Real>* ledgers,
    uint32_t* patches_taken) {
  __shared__ WarpMemory<Real> memory;
  for (;;) {
    const uint32_t patch = warp::read(warp::lane() == 0 ? atomic_add(patches_taken, 1) : 0, 0);
    const int64_t tile = patch / kPatchesPerTile;
    if (tile >= grid.tile_count) return;

    const auto [view, top, left] = grid.place(tile);
    const int64_t y = top + patch % kPatchesPerTile * kPatchHeight + warp::lane() / kPatchWidth;
    const Ray<Real> ray = problem.rays.at(view, y, left + warp::lane() % kPatchWidth);
    PatchSource<Real> source(problem.scene, grid, lists, tile, ray.direction.unit, memory.stage);
    WarpEventQueue<Real> queue(memory.events);
    if constexpr (Problem::kIsAdjoint) {
      LedgerSource<Real> noting(source, problem, ledgers[blockIdx.x]);
      follow<ExactMoments<Real>>(problem, ray, noting, queue);
    } else {
      follow<ExactMoments<Real>>(problem, ray, source, queue);
    }
  }
}

}  // namespace

template <class Real, template <class> class Problem>
void render(Cuda& cuda, const Problem<Real>& problem, const Real* world_to_camera) {
  const TileGrid<Real> grid = build_grid(cuda, problem.scene, problem.rays, world_to_camera);
  const TileLists lists = list_tiles(cuda, problem.scene, grid);
  const int64_t warps = min<int64_t>(grid.tile_count * kPatchesPerTile,
                                     cuda.multiprocessors() * kWarpsPerMultiprocessor<Real>);
  auto* ledgers = Problem<Real>::kIsAdjoint ? cuda.scratch<Ledger<Real>>(warps) : nullptr;
  walk_and_sum(cuda, problem, [&](const Problem<Real>& summing) {
    launch(cuda, render_patches<Real, Problem<Real>>, {warps, warp::kSize}, summing, grid, lists,
           ledgers, cuda.zeroed_scratch<uint32_t>(1));
  });
}

template void render(Cuda&, const Forward<float>&, const float*);
template void render(Cuda&, const Forward<double>&, const double*);
template void render(Cuda&, const Backward<float>&, const float*);
template void render(Cuda&, const Backward<double>&, const double*);

}  // namespace backlit::ellipsoids
