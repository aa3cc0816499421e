// Sorts a list of rays by origin, and then by direction. Where they are many, as the pixels of some
// pictures in any order are, their tiles get lists after all. The rest at least load the same
// nodes.
#include "bvh/build.h"
#include "core/cuda/launch.cuh"
#include "ellipsoids/trace/tree.h"

namespace backlit::ellipsoids {
namespace {

/// Fine enough to keep cameras apart: a tile of rays from two points has a long list.
constexpr int kOriginBits = 10;
constexpr int kDirectionBits = 11;

/// The first ray of each tile is sample enough.
struct SpanOrigins {
  Rays<float> rays;
  bvh::CentreSpan* span;

  BACKLIT_DEVICE void operator()(int64_t tile) const {
    const Vec3<float> origin = load_row<3>(rays.arrays.origins, tile * kTilePixels);
    if (is_finite(origin)) span->include({origin, origin});
  }
};

/// A unit vector's place along a Hilbert curve over its half of the octahedron. That curve never
/// jumps, as Morton's does, so any 64 rays in a row are neighbours.
BACKLIT_DEVICE uint32_t code_of(const Vec3<float>& direction) {
  constexpr float kCells = 1 << kDirectionBits;
  const float scale = kCells / 2 / max(abs(direction.x) + abs(direction.y) + abs(direction.z), 1.F);
  auto x = static_cast<uint32_t>(min(kCells / 2 + scale * direction.x, kCells - 1));
  auto y = static_cast<uint32_t>(min(kCells / 2 + scale * direction.y, kCells - 1));
  uint32_t code = direction.z < 0 ? 1 : 0;
  BACKLIT_UNROLL
  for (int bit = kDirectionBits - 1; bit >= 0; --bit) {
    const uint32_t right = x >> bit & 1;
    const uint32_t upper = y >> bit & 1;
    code = code << 2 | (3 * right ^ upper);
    if (upper != 0) continue;
    swap(x, y);
    x ^= 0 - right;
    y ^= 0 - right;
  }
  return code;
}

struct AssignKeys {
  Rays<float> rays;
  const bvh::CentreSpan* span;
  Pairs<uint64_t> pairs;

  BACKLIT_DEVICE void operator()(int64_t i) const {
    const Vec3<float> origin = load_row<3>(rays.arrays.origins, i);
    const uint64_t cell = bvh::code_in(span->box(), {origin, origin}, kOriginBits);
    pairs.keys[i] = cell << (2 * kDirectionBits + 1) | code_of(rays.direction_of(i).unit);
    pairs.values[i] = static_cast<uint32_t>(i);
  }
};

}  // namespace

const int32_t* coherent_order(Cuda& cuda, const Rays<float>& rays) {
  constexpr int kKeyBits = 3 * kOriginBits + 2 * kDirectionBits + 1;
  auto* span = cuda.zeroed_scratch<bvh::CentreSpan>(1);
  const Pairs<uint64_t> pairs{cuda.scratch<uint64_t>(rays.count),
                              cuda.scratch<uint32_t>(rays.count)};
  for_each(cuda, divide_up(rays.count, kTilePixels), SpanOrigins{rays, span});
  for_each(cuda, rays.count, AssignKeys{rays, span, pairs});
  return reinterpret_cast<const int32_t*>(sort_pairs(cuda, pairs, rays.count, kKeyBits).values);
}

}  // namespace backlit::ellipsoids
