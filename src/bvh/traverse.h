// Walking a tree. Every test errs towards a hit, so that rounding never loses a primitive.
#pragma once

#include "bvh/bvh.h"

namespace backlit {

template <class Real>
struct Interval {
  Real enter, exit;

  [[nodiscard]] BACKLIT_HD bool hit() const { return enter <= exit; }
};

/// A ray, prepared for tests against axis-aligned boxes. It must be finite.
template <class Real>
class SlabRay {
 public:
  BACKLIT_HD SlabRay(const Vec3<Real>& origin, const Vec3<Real>& direction) : origin_(origin) {
    // A finite stand-in for 1 / 0 keeps NaN out of a ray that lies in a face.
    constexpr Real kSteepest = std::numeric_limits<Real>::max();
    BACKLIT_UNROLL
    for (int i = 0; i < 3; ++i) slope_[i] = clamp(1 / direction[i], -kSteepest, kSteepest);
  }

  /// The part of [tmin, tmax] that lies in the box.
  [[nodiscard]] BACKLIT_HD Interval<Real> clip(const Aabb& box, Real tmin, Real tmax) const {
    Real enter = -kInfinity<Real>;
    Real exit = kInfinity<Real>;
    BACKLIT_UNROLL
    for (int i = 0; i < 3; ++i) {
      const bool rising = slope_[i] > 0;
      enter = max(((rising ? box.low[i] : box.high[i]) - origin_[i]) * slope_[i], enter);
      exit = min(((rising ? box.high[i] : box.low[i]) - origin_[i]) * slope_[i], exit);
    }
    // Each has been rounded three times (Ize 2013, "Robust BVH Ray Traversal").
    constexpr Real kSlack = 3 * std::numeric_limits<Real>::epsilon();
    return {max(enter * (enter > 0 ? 1 - kSlack : 1 + kSlack), tmin),
            min(exit * (exit > 0 ? 1 + kSlack : 1 - kSlack), tmax)};
  }

 private:
  Vec3<Real> origin_;
  Vec3<Real> slope_;
};

/// A copy in registers, which CUDA makes in four loads.
BACKLIT_HD BvhNode load_node(const BvhNode* nodes, int32_t index) { return nodes[index]; }

/// Calls `visit(primitive, enter)` for each primitive whose bounds the ray meets in [tmin, tmax],
/// depth first and the nearer child first. `visit` may lower `tmax`, which prunes the rest. The
/// tree must have a primitive.
template <class Real, class Visit>
BACKLIT_HD void traverse_near_first(const BvhNode* nodes, const SlabRay<Real>& ray, Real tmin,
                                    const Real& tmax, Visit&& visit) {
  struct Pending {
    int32_t child;
    Real enter;
  };
  Pending stack[kBvhMaxDepth];
  int depth = 0;

  for (Pending next{0, tmin};;) {
    if (next.child < 0) {
      visit(~next.child, next.enter);
    } else {
      const BvhNode node = load_node(nodes, next.child);
      const Interval<Real> a = ray.clip(node.bounds[0], tmin, tmax);
      const Interval<Real> b = ray.clip(node.bounds[1], tmin, tmax);
      if (a.hit() || b.hit()) {
        next = {node.children[0], a.enter};
        Pending other{node.children[1], b.enter};
        if (!a.hit() || (b.hit() && b.enter < a.enter)) swap(next, other);
        if (a.hit() && b.hit()) stack[depth++] = other;
        continue;
      }
    }
    do {
      if (depth == 0) return;
      next = stack[--depth];
    } while (next.enter > tmax);
  }
}

}  // namespace backlit
