// Packet traversal, for tiles of coherent rays, as those of any camera are. The BVH is
// traversed once for the whole tile, a level at a time and a thread per node, which takes a small
// part of the time that each ray would need by itself. Rays that scatter soon overflow the
// traversal's memory, and get no list.
#include "core/cuda/block.cuh"
#include "ellipsoids/trace/tree.h"
#include "tiles/lists.cuh"

namespace backlit::ellipsoids {
namespace {

/// Boxes round the origins and the directions of some rays.
struct Bundle {
  Aabb origins, directions;
  float tmin, tmax;

  static BACKLIT_DEVICE Bundle of(const Ray<float>& ray) {
    if (!(ray.tmin < ray.tmax)) return {Aabb::empty(), Aabb::empty(), 0, 0};
    // The slack covers the rounding in the rays' own tests.
    constexpr Vec3<float> kSlack{4e-6F, 4e-6F, 4e-6F};
    const Vec3<float>& direction = ray.direction.unit;
    return {{ray.origin, ray.origin}, {direction - kSlack, direction + kSlack}, ray.tmin, ray.tmax};
  }

  static BACKLIT_DEVICE Bundle join(const Bundle& a, const Bundle& b) {
    return {merge(a.origins, b.origins), merge(a.directions, b.directions), min(a.tmin, b.tmin),
            max(a.tmax, b.tmax)};
  }

  /// A distance before which no ray is in the box; infinite if none ever is.
  [[nodiscard]] BACKLIT_DEVICE float nearest_entry(const Aabb& box) const {
    Interval<float> span{0, tmax};
    // The bundle's leading side must have gone at least `gap`.
    const auto require = [&](float speed, float gap) {
      const float t = gap * reciprocal(speed == 0 ? 1e-20F : speed);
      if (speed >= 0) span.enter = max(t * (1 - 1e-5F), span.enter);
      else span.exit = min(t * (1 + 1e-5F), span.exit);
    };
    BACKLIT_UNROLL
    for (int i = 0; i < 3; ++i) {
      require(directions.high[i], box.low[i] - origins.high[i]);
      require(-directions.low[i], origins.low[i] - box.high[i]);
    }
    return span.hit() ? abs(span.enter) : kInfinity<float>;
  }
};

constexpr uint32_t kMostLeaves = 1536;
constexpr uint32_t kWidestLevel = 512;

/// A block per tile, and at first a thread per ray.
__global__ __launch_bounds__(kTilePixels) void list_bundle(const Rays<float> rays,
                                                           const BvhNode* nodes,
                                                           const Tiling tiling,
                                                           const TileLists lists) {
  __shared__ Candidate leaves[kMostLeaves];
  __shared__ int32_t levels[2][kWidestLevel];
  __shared__ uint32_t leaf_count, widths[kBvhMaxDepth + 2];
  __shared__ Bundle halves[2];

  const Bundle own = Bundle::of(tile_ray(rays, tiling.place(blockIdx.x), threadIdx.x));
  const Bundle half =
      warp::reduce(own, [](const Bundle& a, const Bundle& b) { return Bundle::join(a, b); });
  if (warp::lane() == 0) halves[threadIdx.x / warp::kSize] = half;
  for (uint32_t i = threadIdx.x; i < kBvhMaxDepth + 2; i += kTilePixels) widths[i] = 0;
  if (threadIdx.x == 0) leaf_count = levels[0][0] = 0;
  __syncthreads();
  const Bundle bundle = Bundle::join(halves[0], halves[1]);

  bool fits = bundle.tmin >= 0;
  uint32_t width = nodes != nullptr && bundle.tmax > 0 ? 1 : 0;
  for (int depth = 0; fits && width > 0; width = widths[depth++]) {
    for (uint32_t i = threadIdx.x; i - warp::lane() < width; i += kTilePixels) {
      const BvhNode node = load_node(nodes, i < width ? levels[depth % 2][i] : 0);
      BACKLIT_UNROLL
      for (int side = 0; side < 2; ++side) {
        const float nearest = bundle.nearest_entry(node.bounds[side]);
        const int32_t child = node.children[side];
        const bool met = i < width && is_finite(nearest);
        const uint32_t leaf = block::take_slot(leaf_count, met && child < 0);
        const uint32_t branch = block::take_slot(widths[depth], met && child >= 0);
        if (!met) continue;
        fits &= child < 0 ? leaf < kMostLeaves : branch < kWidestLevel;
        if (fits && child < 0) leaves[leaf] = Candidate::of(~child, nearest);
        if (fits && child >= 0) levels[1 - depth % 2][branch] = child;
      }
    }
    fits = __syncthreads_and(fits) != 0;
  }

  if (fits) {
    block::sort(leaves, leaf_count);
    lists.store(leaves, leaf_count);
  } else if (threadIdx.x == 0) {
    lists.span(blockIdx.x) = {TileLists::kNoList, 0};
  }
}

}  // namespace

void list_bundles(Cuda& cuda, const Rays<float>& rays, const BvhNode* nodes, const Tiling& tiling,
                  const TileLists& lists) {
  launch(cuda, list_bundle, {tiling.count, kTilePixels}, rays, nodes, tiling, lists);
}

}  // namespace backlit::ellipsoids
