// Packet traversal, for tiles of coherent rays, as those of any camera are. A warp traverses the
// BVH once for the whole tile, a lane to a node, which takes a small part of the time that each ray
// would need by itself. Rays that scatter soon overflow the traversal's memory, and get no list.
#include "ellipsoids/render/frustum.h"
#include "ellipsoids/trace/tree.h"
#include "tiles/lists.cuh"

namespace backlit::ellipsoids {
namespace {

constexpr int kRaysPerLane = kTilePixels / warp::kSize;
using LaneRays = Ray<float>[kRaysPerLane];

BACKLIT_DEVICE bool exists(const Ray<float>& ray) { return ray.tmin < ray.tmax; }

/// Boxes round the origins and the directions of some rays.
struct Bundle {
  Aabb origins, directions;
  float tmin, tmax;

  static BACKLIT_DEVICE Bundle of(const Ray<float>& ray) {
    if (!exists(ray)) return {Aabb::empty(), Aabb::empty(), 0, 0};
    // The slack covers the rounding in the rays' own tests.
    constexpr Vec3<float> kSlack{kAngleSlack, kAngleSlack, kAngleSlack};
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

/// That of rays from one point. It lies along the tile's first row, so that it is thin where all 64
/// rays come from one row of a picture.
BACKLIT_DEVICE TileFrustum<float> frustum_of(const Bundle& bundle, const LaneRays& rays) {
  if (!is_zero(bundle.origins.high - bundle.origins.low)) return {};
  const Vec3<float> first = warp::read(rays[0].direction.unit, 0);
  const Vec3<float> along = warp::read(rays[0].direction.unit, kTileSize - 1) - first;
  FrustumFit<float> fit(first, cross(first, along));
  BACKLIT_UNROLL
  for (const Ray<float>& ray : rays) fit.include(ray.direction.unit);
  fit.low = warp::minimum(fit.low);
  fit.high = warp::maximum(fit.high);
  return fit.frustum();
}

/// The planes round a frustum. Those of one that holds all directions reject nothing.
struct Sides {
  Vec3<float> apex;
  Vec3<float> inwards[4];

  BACKLIT_DEVICE Sides(const Vec3<float>& apex, const TileFrustum<float>& f)
      : apex(apex),
        inwards{cross(f.down, f.axis - f.right), cross(f.axis + f.right, f.down),
                cross(f.axis - f.down, f.right), cross(f.right, f.axis + f.down)} {}

  [[nodiscard]] BACKLIT_DEVICE bool reject(const Aabb& box) const {
    const Vec3<float> low = box.low - apex;
    const Vec3<float> high = box.high - apex;
    bool outside = false;
    BACKLIT_UNROLL
    for (const Vec3<float>& n : inwards) {
      outside |= dot(n, {n.x > 0 ? high.x : low.x, n.y > 0 ? high.y : low.y,
                         n.z > 0 ? high.z : low.z}) < 0;
    }
    return outside;
  }
};

constexpr uint32_t kMostCandidates = 2048;
constexpr uint32_t kMostBranches = 512;
/// Leaves wait until there is one for each lane.
constexpr uint32_t kMostLeaves = 3 * warp::kSize;

BACKLIT_DEVICE void list_bundle(const Rays<float>& all_rays, const Tree<float>& tree,
                                const Tiling& tiling, int64_t tile, Candidate* candidates,
                                const TileLists& lists) {
  __shared__ Candidate leaves[kMostLeaves];
  __shared__ int32_t branches[kMostBranches];

  const TilePlace place = tiling.place(tile);
  const LaneRays rays{tile_ray(all_rays, place, warp::lane()),
                      tile_ray(all_rays, place, warp::kSize + warp::lane())};
  const Bundle bundle =
      warp::reduce(Bundle::join(Bundle::of(rays[0]), Bundle::of(rays[1])),
                   [](const Bundle& a, const Bundle& b) { return Bundle::join(a, b); });
  const TileFrustum<float> frustum = frustum_of(bundle, rays);
  const Sides sides(bundle.origins.low, frustum);

  if (warp::lane() == 0) branches[0] = 0;
  uint32_t pending = tree.nodes != nullptr && bundle.tmax > 0 ? 1 : 0;
  uint32_t waiting = 0;
  uint32_t count = 0;
  // Takes the last of some items for each lane, if there are that many.
  const auto take = [](uint32_t& items, uint32_t& place) {
    const uint32_t before = items;
    items -= min<uint32_t>(items, warp::kSize);
    place = items + warp::lane();
    return place < before;
  };
  while (pending + waiting > 0) {
    if (bundle.tmin < 0 || count + warp::kSize > kMostCandidates ||
        pending + warp::kSize > kMostBranches) {
      return lists.refuse(tile);
    }
    warp::sync();
    uint32_t i = 0;
    if (pending == 0 || waiting >= warp::kSize) {
      Candidate leaf = take(waiting, i) ? leaves[i] : Candidate::of(0, kInfinity<float>);
      if (is_finite(leaf.nearest()) && !is_zero(frustum.axis)) {
        const UnitSphereTransform<float> entry = tree.entries[leaf.row()];
        const float nearest = frustum.nearest_entry(entry.from(sides.apex));
        leaf = Candidate::of(leaf.row(), max(nearest, leaf.nearest()));
      }
      const uint32_t slot = warp::take_slot(count, is_finite(leaf.nearest()));
      if (is_finite(leaf.nearest())) candidates[slot] = leaf;
      continue;
    }
    const bool works = take(pending, i);
    const BvhNode node = load_node(tree.nodes, works ? branches[i] : 0);
    warp::sync();
    BACKLIT_UNROLL
    for (int side = 0; side < 2; ++side) {
      const float nearest = bundle.nearest_entry(node.bounds[side]);
      const int32_t child = node.children[side];
      const bool met = works & is_finite(nearest) & !sides.reject(node.bounds[side]);
      const uint32_t leaf = warp::take_slot(waiting, met && child < 0);
      const uint32_t branch = warp::take_slot(pending, met && child >= 0);
      if (met && child < 0) leaves[leaf] = Candidate::of(~child, nearest);
      if (met && child >= 0) branches[branch] = child;
    }
  }
  warp::sync();
  lists.sort_and_store<kMostCandidates>(tile, candidates, count);
}

/// A traversal mostly waits for nodes, so many must run at once. Their candidates therefore gather
/// in global memory, and the warps are persistent so that this need not grow with the tiles.
constexpr int kWarpsAtOnce = 24;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ != 800 && __CUDA_ARCH__ < 890
constexpr int kBlocksAtOnce = 16;  // The most that these GPUs hold.
#else
constexpr int kBlocksAtOnce = kWarpsAtOnce;
#endif

__global__ __launch_bounds__(warp::kSize, kBlocksAtOnce) void list_each_bundle(
    const Rays<float> rays, const Tree<float> tree, const Tiling tiling, Candidate* scratch,
    uint32_t* next_tile, const TileLists lists) {
  for (;;) {
    const uint32_t tile = warp::read(warp::lane() == 0 ? atomic_add(next_tile, 1) : 0, 0);
    if (tile >= tiling.count) return;
    list_bundle(rays, tree, tiling, tile, scratch + blockIdx.x * kMostCandidates, lists);
    warp::sync();
  }
}

}  // namespace

void list_bundles(Cuda& cuda, const Rays<float>& rays, const Tree<float>& tree,
                  const Tiling& tiling, const TileLists& lists) {
  const auto warps = min<int64_t>(tiling.count, int64_t{kWarpsAtOnce} * cuda.multiprocessors());
  launch(cuda, list_each_bundle, {warps, warp::kSize}, rays, tree, tiling,
         cuda.scratch<Candidate>(warps * kMostCandidates), cuda.zeroed_scratch<uint32_t>(1), lists);
}

}  // namespace backlit::ellipsoids
