// Tracing on CUDA: a lane per ray and a block per warp. The lanes walk the tree each by itself
// until their queues are full, and then sort and integrate in step.
#include "core/cuda/launch.cuh"
#include "ellipsoids/gradients.h"
#include "ellipsoids/integral/ever_moments.h"
#include "ellipsoids/integral/warp_queue.cuh"
#include "ellipsoids/schedules.h"
#include "ellipsoids/trace/tree.h"

namespace backlit::ellipsoids {
namespace {

template <class Moments, class Real, class Problem>
__global__ __launch_bounds__(warp::kSize) void trace_patches(const Problem problem,
                                                             const Tree<Real> tree) {
  __shared__ typename WarpEventQueue<Real>::Storage events;
  const auto across = static_cast<uint32_t>(divide_up(problem.rays.width, kPatchWidth));
  const Ray<Real> ray =
      problem.rays.at(0, int64_t{blockIdx.x / across} * kPatchHeight + warp::lane() / kPatchWidth,
                      int64_t{blockIdx.x % across} * kPatchWidth + warp::lane() % kPatchWidth);
  typename TreeSource<Real, WarpTeam>::Stack stack;
  TreeSource<Real, WarpTeam> source(problem.scene, tree, ray, stack);
  WarpEventQueue<Real> queue(events);
  follow<Moments>(problem, ray, source, queue);
}

}  // namespace

template <class Real, template <class> class Problem>
void trace(Cuda& cuda, const Problem<Real>& problem, const BvhNode* kept) {
  const Tree<Real> tree = plant_tree(cuda, problem.scene, kept);
  const auto kernel = problem.moments == EllipsoidMoments::Ever
                          ? trace_patches<EverMoments<Real>, Real, Problem<Real>>
                          : trace_patches<ExactMoments<Real>, Real, Problem<Real>>;
  const int64_t patches =
      divide_up(problem.rays.height, kPatchHeight) * divide_up(problem.rays.width, kPatchWidth);
  walk_and_sum(cuda, problem, [&](const Problem<Real>& summing) {
    launch(cuda, kernel, {patches, warp::kSize}, summing, tree);
  });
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
