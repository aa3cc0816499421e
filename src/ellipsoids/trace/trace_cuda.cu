// Tracing on CUDA. Tiles of coherent rays are drawn from lists, as a camera's are, and a list of
// rays is sorted to make more such tiles. In the rest each lane traverses the BVH by itself until
// its queue is full, and the warp then sorts and integrates in step.
#include "ellipsoids/integral/ever_moments.h"
#include "ellipsoids/schedules.h"
#include "ellipsoids/trace/tree.h"
#include "ellipsoids/warp/launch.cuh"

namespace backlit::ellipsoids {
namespace {

/// Lists are made in single precision only.
template <class Real>
constexpr bool kHasLists = std::is_same_v<Real, float>;

/// The tiles that have no lists. A deep queue saves a ray passes through the tree.
template <class Real>
struct TreeRoute {
  static constexpr int kWarps = 12;
  using Queue = WarpEventQueue<Real, sizeof(Real) == 4 ? kLongestQueue : 32, uint32_t>;
  struct Stage {};

  Tree<Real> tree;
  TileLists lists;

  template <class Problem>
  static BACKLIT_DEVICE Problem specialised(const Problem& problem) {
    return problem;
  }

  static BACKLIT_DEVICE int64_t tile(uint32_t turn) { return turn; }

  [[nodiscard]] BACKLIT_DEVICE bool takes(int64_t tile) const {
    return !kHasLists<Real> || lists.list(tile) == nullptr;
  }

  template <class Problem, class Memory, class Body>
  BACKLIT_DEVICE void with_source(const Problem& problem, int64_t /*tile*/, const Ray<Real>& ray,
                                  Memory& /*memory*/, HitCache<Real>* /*cache*/,
                                  const Body& body) const {
    typename TreeSource<Real, WarpTeam>::Stack stack;
    TreeSource<Real, WarpTeam> source(problem.scene, tree, ray, stack);
    body(source);
  }
};

/// The rays of an image are in a good order already, and too few have no like ones to find.
template <class Real>
bool may_regroup(const Rays<Real>& rays) {
  return rays.width == kTileSize && rays.count >= 1 << 14 && rays.count < int64_t{1} << 31;
}

template <class Moments, class Real, template <class> class Problem>
void trace_with(Cuda& cuda, Problem<Real> problem, const Tree<Real>& tree) {
  const Tiling tiling(1, problem.rays.height, problem.rays.width);
  const TileLists lists(cuda, tiling.count, pool_capacity(problem.scene, tiling));
  if constexpr (kHasLists<Real>) {
    if (may_regroup(problem.rays)) problem.rays.order = coherent_order(cuda, problem.rays);
    list_bundles(cuda, problem.rays, tree, tiling, lists);
  }

  WarpTileLauncher<Real, Problem<Real>, Tree<Real>> launcher(cuda, tree, tiling);
  integrate_and_reduce(cuda, problem, [&](const Problem<Real>& summing) {
    const Dispatch* listed = nullptr;
    if constexpr (kHasLists<Real>) {
      listed = launcher.try_fast_path(summing, lists);
      if (!listed) listed = launcher.template take_lists<Moments>(summing, lists, nullptr);
    }
    launcher.template run<Moments>(summing, TreeRoute<Real>{tree, lists}, listed);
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
