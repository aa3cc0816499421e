// Tracing on CUDA. Tiles of coherent rays are drawn from lists, as a camera's are. In the
// rest each lane traverses the BVH by itself until its queue is full, and the warp then sorts and
// integrates in step.
#include "ellipsoids/integral/ever_moments.h"
#include "ellipsoids/schedules.h"
#include "ellipsoids/trace/tree.h"
#include "ellipsoids/warp/launch.cuh"

namespace backlit::ellipsoids {
namespace {

/// Lists are made in single precision only.
template <class Real>
constexpr bool kHasLists = std::is_same_v<Real, float>;

template <class Moments, class Real, class Problem>
__global__ __launch_bounds__(warp::kSize) void trace_incoherent(const Problem problem,
                                                                const Tree<Real> tree,
                                                                const Tiling tiling,
                                                                const TileLists lists) {
  using Queue = WarpEventQueue<Real, 32>;
  __shared__ typename Queue::Storage events;
  const int64_t tile = blockIdx.x / kWarpsPerTile;
  if (kHasLists<Real> && lists.list(tile) != nullptr) return;

  const Ray<Real> ray = tile_ray(problem.rays, tiling.place(tile), global_thread() % kTilePixels);
  typename TreeSource<Real, WarpTeam>::Stack stack;
  TreeSource<Real, WarpTeam> source(problem.scene, tree, ray, stack);
  Queue queue(events);
  integrate<Moments>(problem, ray, source, queue);
}

template <class Moments, class Real, template <class> class Problem>
void trace_with(Cuda& cuda, const Problem<Real>& problem, const Tree<Real>& tree) {
  const Tiling tiling(1, problem.rays.height, problem.rays.width);
  const TileLists lists(cuda, tiling.count, pool_capacity(problem.scene, tiling));
  if constexpr (kHasLists<Real>) list_bundles(cuda, problem.rays, tree.nodes, tiling, lists);
  const WarpTileLauncher<Real, Problem<Real>, Tree<Real>> launcher(cuda, tree, tiling, lists);
  integrate_and_reduce(cuda, problem, [&](const Problem<Real>& summing) {
    if constexpr (kHasLists<Real>) launcher.template integrate<Moments>(summing);
    launch(cuda, trace_incoherent<Moments, Real, Problem<Real>>,
           {tiling.count * kWarpsPerTile, warp::kSize}, summing, tree, tiling, lists);
  });
}

}  // namespace

template <class Real, template <class> class Problem>
void trace(Cuda& cuda, const Problem<Real>& problem, const BvhNode* kept) {
  const Tree<Real> tree = build_tree(cuda, problem.scene, kept);
  if (problem.moments == EllipsoidMoments::Ever) trace_with<EverMoments<Real>>(cuda, problem, tree);
  else trace_with<ExactMoments<Real>>(cuda, problem, tree);
}

template <class Real>
void bound(Cuda& cuda, const Scene<Real>& scene, Aabb* bounds) {
  for_each(cuda, scene.primitives, BoundPrimitives<Real>{scene, bounds});
}

template void trace(Cuda&, const Forward<float>&, const BvhNode*);
template void trace(Cuda&, const Forward<double>&, const BvhNode*);
template void trace(Cuda&, const Backward<float>&, const BvhNode*);
template void trace(Cuda&, const Backward<double>&, const BvhNode*);
template void bound(Cuda&, const Scene<float>&, Aabb*);
template void bound(Cuda&, const Scene<double>&, Aabb*);

}  // namespace backlit::ellipsoids
