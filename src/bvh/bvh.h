// A linear bounding volume hierarchy: the binary radix tree over the Morton codes of the
// primitives' centres (Karras 2012, "Maximizing Parallelism in the Construction of BVHs, Octrees,
// and k-d Trees"). It is the same on every device and in every run, and building it never waits
// for the device.
#pragma once

#include "core/backend.h"
#include "core/vec.h"

namespace backlit {

/// An axis-aligned box, in single precision whatever the precision of what it bounds.
struct Aabb {
  Vec3<float> low, high;

  /// Nothing hits it, and merging it changes nothing.
  static BACKLIT_HD Aabb empty() {
    constexpr float kFar = kInfinity<float>;
    return {{kFar, kFar, kFar}, {-kFar, -kFar, -kFar}};
  }

  /// Holds centre ± half_extent with a few roundings to spare. Empty unless both are finite.
  template <class Real>
  static BACKLIT_HD Aabb around(const Vec3<Real>& centre, const Vec3<Real>& half_extent) {
    if (!is_finite(centre) || !is_finite(half_extent)) return empty();
    constexpr Real kGreatest = std::numeric_limits<float>::max();
    Aabb box;
    BACKLIT_UNROLL
    for (int i = 0; i < 3; ++i) {
      const Real reach = half_extent[i] + Real(0x1p-21) * (half_extent[i] + abs(centre[i]));
      box.low[i] = static_cast<float>(clamp(centre[i] - reach, -kGreatest, kGreatest));
      box.high[i] = static_cast<float>(clamp(centre[i] + reach, -kGreatest, kGreatest));
    }
    return box;
  }

  /// Finite, and not empty.
  [[nodiscard]] BACKLIT_HD bool is_valid() const {
    return is_finite(low) && is_finite(high) && low.x <= high.x && low.y <= high.y &&
           low.z <= high.z;
  }

  [[nodiscard]] BACKLIT_HD Vec3<float> centre() const { return 0.5F * low + 0.5F * high; }
};

BACKLIT_HD Aabb merge(const Aabb& a, const Aabb& b) {
  return {min(a.low, b.low), max(a.high, b.high)};
}

/// A node holds the bounds of its children, so that one load decides on both. K primitives have K
/// nodes: node 0 has the root as its first child and an empty second one, and the rest branch.
struct alignas(16) BvhNode {
  Aabb bounds[2];
  int32_t children[2];  ///< A node if not negative, else the primitive ~child.
  int32_t parent;
  int32_t arrivals;  ///< Zero, except during a refit.
};
static_assert(sizeof(BvhNode) == 64);

inline constexpr int64_t kBvhMaxPrimitives = int64_t{1} << 30;

/// Below node 0, each level uses up a bit of a 63-bit code or of the position that breaks ties.
inline constexpr int kBvhMaxDepth = 1 + 63 + 30;

/// Builds `batch` trees of `count` primitives each. Bounds that are not valid count as empty.
void build_bvh(Cpu& cpu, const Aabb* bounds, int64_t batch, int64_t count, BvhNode* nodes);
void build_bvh(Cuda& cuda, const Aabb* bounds, int64_t batch, int64_t count, BvhNode* nodes);

/// Recomputes the bounds in trees that are already built.
void refit_bvh(Cpu& cpu, const Aabb* bounds, int64_t batch, int64_t count, BvhNode* nodes);
void refit_bvh(Cuda& cuda, const Aabb* bounds, int64_t batch, int64_t count, BvhNode* nodes);

}  // namespace backlit
