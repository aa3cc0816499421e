// Rendering on CUDA: file the primitives, list each tile's, and follow the lists.
#include "ellipsoids/render/grid.h"
#include "ellipsoids/schedules.h"
#include "ellipsoids/warp/launch.cuh"

namespace backlit::ellipsoids {

template <class Real, template <class> class Problem>
void render(Cuda& cuda, const Problem<Real>& problem, const Real* world_to_camera) {
  const TileGrid<Real> grid = build_grid(cuda, problem.scene, problem.rays, world_to_camera);
  const TileLists lists(cuda, grid.tiling.count, pool_capacity(problem.scene, grid.tiling));
  list_tiles(cuda, problem.scene, grid, lists);
  const Patches<Real, Problem<Real>, TileGrid<Real>> patches(cuda, grid, grid.tiling, lists);
  walk_and_sum(cuda, problem, [&](const Problem<Real>& summing) {
    if constexpr (std::is_same_v<Real, float>) {
      if (summing.is_usual()) return patches.template follow<ExactMoments<Real>, true>(summing);
    }
    patches.template follow<ExactMoments<Real>>(summing);
  });
}

template void render(Cuda&, const Forward<float>&, const float*);
template void render(Cuda&, const Forward<double>&, const double*);
template void render(Cuda&, const Backward<float>&, const float*);
template void render(Cuda&, const Backward<double>&, const double*);

}  // namespace backlit::ellipsoids
