// Rendering on CUDA: bin the primitives, cull and sort each tile's, and integrate along the rays.
#include "ellipsoids/render/grid.h"
#include "ellipsoids/schedules.h"
#include "ellipsoids/warp/launch.cuh"

namespace backlit::ellipsoids {

template <class Real, template <class> class Problem>
void render(Cuda& cuda, const Problem<Real>& problem, const Real* world_to_camera) {
  const TileGrid<Real> grid = build_grid(cuda, problem.scene, problem.rays, world_to_camera);
  const TileLists lists(cuda, grid.tiling.count, pool_capacity(problem.scene, grid.tiling));
  list_tiles(cuda, problem.scene, grid, lists);
  WarpTileLauncher<Real, Problem<Real>, TileGrid<Real>> launcher(cuda, grid, grid.tiling);
  integrate_and_reduce(cuda, problem, [&](const Problem<Real>& summing) {
    const Dispatch* usual = launcher.try_fast_path(summing, lists);
    launcher.template take_lists<ExactMoments<Real>>(summing, lists, usual);
  });
}

template void render(Cuda&, const Forward<float>&, const float*);
template void render(Cuda&, const Forward<double>&, const double*);
template void render(Cuda&, const Backward<float>&, const float*);
template void render(Cuda&, const Backward<double>&, const double*);

}  // namespace backlit::ellipsoids
