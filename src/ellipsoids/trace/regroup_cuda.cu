// Sorts scattered rays by origin, and then by direction. Where they are many, as the pixels of some
// pictures in any order are, their tiles get lists after all. The rest at least load the same
// nodes.
#include "bvh/build.h"
#include "ellipsoids/trace/tree.h"
#include "tiles/lists.cuh"

namespace backlit::ellipsoids {
namespace {

constexpr int kOriginBits = 3;
constexpr int kDirectionBits = 11;

/// The first ray of each tile is sample enough.
struct SpanOrigins {
  Rays<float> rays;
  TileLists lists;
  bvh::CentreSpan* span;

  BACKLIT_DEVICE void operator()(int64_t tile) const {
    if (lists.list(tile) != nullptr) return;
    const Vec3<float> origin = load_row<3>(rays.arrays.origins, tile * kTilePixels);
    if (is_finite(origin)) span->include({origin, origin});
  }
};

/// The Morton code of a unit vector on the octahedron, below the half that it is in.
BACKLIT_DEVICE uint32_t code_of(const Vec3<float>& direction) {
  constexpr float kCells = 1 << kDirectionBits;
  const float scale = kCells / 2 / max(abs(direction.x) + abs(direction.y) + abs(direction.z), 1.F);
  const auto x = static_cast<uint32_t>(min(kCells / 2 + scale * direction.x, kCells - 1));
  const auto y = static_cast<uint32_t>(min(kCells / 2 + scale * direction.y, kCells - 1));
  uint32_t code = direction.z < 0 ? 1 : 0;
  BACKLIT_UNROLL
  for (int bit = kDirectionBits - 1; bit >= 0; --bit) {
    code = code << 2 | (y >> bit & 1) << 1 | (x >> bit & 1);
  }
  return code;
}

struct AssignKeys {
  Rays<float> rays;
  TileLists lists;
  const bvh::CentreSpan* span;
  Pairs<uint32_t> pairs;

  BACKLIT_DEVICE void operator()(int64_t i) const {
    pairs.keys[i] = pairs.values[i] = ~0U;
    if (lists.list(i / kTilePixels) != nullptr) return;
    const Vec3<float> origin = load_row<3>(rays.arrays.origins, i);
    const auto cell =
        static_cast<uint32_t>(bvh::code_in(span->box(), {origin, origin}, kOriginBits));
    pairs.keys[i] = cell << (2 * kDirectionBits + 1) | code_of(rays.direction_of(i).unit);
    pairs.values[i] = static_cast<uint32_t>(i);
  }
};

}  // namespace

Rays<float> regroup_scattered(Cuda& cuda, const Rays<float>& rays, const Tiling& tiling,
                              const TileLists& lists) {
  constexpr int kKeyBits = 3 * kOriginBits + 2 * kDirectionBits + 1;
  static_assert(kKeyBits == 32);
  auto* span = cuda.zeroed_scratch<bvh::CentreSpan>(1);
  const Pairs<uint32_t> pairs{cuda.scratch<uint32_t>(rays.count),
                              cuda.scratch<uint32_t>(rays.count)};
  for_each(cuda, tiling.count, SpanOrigins{rays, lists, span});
  for_each(cuda, rays.count, AssignKeys{rays, lists, span, pairs});
  Rays<float> regrouped = rays;
  regrouped.order =
      reinterpret_cast<const int32_t*>(sort_pairs(cuda, pairs, rays.count, kKeyBits).values);
  return regrouped;
}

}  // namespace backlit::ellipsoids
