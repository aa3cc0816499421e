// Tracing on the CPU: runs of rays, one at a time.
#include "core/parallel.h"
#include "ellipsoids/gradients.h"
#include "ellipsoids/integral/ever_moments.h"
#include "ellipsoids/schedules.h"
#include "ellipsoids/trace/tree.h"

namespace backlit::ellipsoids {
namespace {

template <class Moments, class Real, template <class> class Problem>
void trace_rays(const Problem<Real>& problem, const Tree<Real>& tree, int64_t begin, int64_t end) {
  typename TreeSource<Real, SingleRay>::Stack stack;
  for (int64_t i = begin; i < end; ++i) {
    const Ray<Real> ray = problem.rays.at(0, i / problem.rays.width, i % problem.rays.width);
    TreeSource<Real, SingleRay> source(problem.scene, tree, ray, stack);
    integrate<Moments>(problem, ray, source);
  }
}

}  // namespace

template <class Real, template <class> class Problem>
void trace(Cpu& cpu, const Problem<Real>& problem, const BvhNode* kept) {
  const Tree<Real> tree = build_tree(cpu, problem.scene, kept);
  const auto run = problem.moments == EllipsoidMoments::Ever
                       ? trace_rays<EverMoments<Real>, Real, Problem>
                       : trace_rays<ExactMoments<Real>, Real, Problem>;
  integrate_and_reduce(cpu, problem, [&](const Problem<Real>& summing) {
    parallel_for(cpu, problem.rays.count, 64, [&](int64_t begin, int64_t end) {
      run(summing.for_this_thread(), tree, begin, end);
    });
  });
}

template <class Real>
void bound(Cpu& cpu, const Scene<Real>& scene, Aabb* bounds) {
  for_each(cpu, scene.primitives, BoundPrimitives<Real>{scene, bounds});
}

template void trace(Cpu&, const Forward<float>&, const BvhNode*);
template void trace(Cpu&, const Forward<double>&, const BvhNode*);
template void trace(Cpu&, const Backward<float>&, const BvhNode*);
template void trace(Cpu&, const Backward<double>&, const BvhNode*);
template void bound(Cpu&, const Scene<float>&, Aabb*);
template void bound(Cpu&, const Scene<double>&, Aabb*);

}  // namespace backlit::ellipsoids
