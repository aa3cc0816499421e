// The rays of a tile as one frustum, and the least distance at which any of them can enter an
// ellipsoid. The tighter that bound, the fewer events wait in the rays' queues.
//
// In sphere space, a ray from u along e can be inside the sphere only where m · (u + t e) <= 1, for
// every unit vector m. Any m thus gives a true bound, and rounding in its choice only loosens it.
#pragma once

#include "ellipsoids/shape.h"

namespace backlit::ellipsoids {

/// Covers the rounding of a direction in single precision, in radians.
inline constexpr float kAngleSlack = 4e-6F;

/// Holds the directions axis + x right + y down, for x and y in [-1, 1]. With no axis, it holds
/// all.
template <class Real>
struct TileFrustum {
  Vec3<Real> axis, right, down;

  /// Infinite if no ray can enter at all.
  [[nodiscard]] BACKLIT_HD float nearest_entry(const UnitSphereFrame<Real>& frame) const {
    const Vec3<Real>& u = frame.origin;
    const Vec3<Real> e = frame.to_sphere * axis;
    const Vec3<Real> e_right = frame.to_sphere * right;
    const Vec3<Real> e_down = frame.to_sphere * down;

    // The radius, with room for rounding here and in the rays' own tests.
    const auto radius_along = [&](const Vec3<Real>& m) {
      return Real(1.001) + Real(2e-6) * (abs(m.x * u.x) + abs(m.y * u.y) + abs(m.z * u.z));
    };
    const auto bound = [&](const Vec3<Real>& m) {
      const Real gap = dot(m, u) - radius_along(m);
      const Real approach = abs(dot(m, e_right)) + abs(dot(m, e_down)) - dot(m, e);
      if (!(gap > 0) || !is_finite(approach)) return Real(0);
      return approach > 0 ? gap * reciprocal(approach) : kInfinity<Real>;
    };
    const auto unit = [](const Vec3<Real>& v) { return reciprocal(quick_sqrt(dot(v, v))) * v; };
    if (is_zero(axis)) return 0;

    // The plane that faces the origin, which suits a disc.
    const Vec3<Real> back = unit(u);
    Real nearest = bound(back);

    // The plane through the origin that touches the silhouette on the frustum's side.
    const Vec3<Real> forth = unit(e);
    const Vec3<Real> side = unit(cross(back, cross(forth, back)));
    const Real tilt = Real(1.001) * (radius_along(side) + abs(dot(side, u))) / dot(back, u);
    if (tilt < 1) nearest = max(bound(tilt * back + quick_sqrt(1 - tilt * tilt) * side), nearest);

    // The plane where the frustum's axis enters, or would if it passed a little nearer.
    const Vec3<Real> closest = cross(forth, cross(u, forth));
    const Real miss = quick_sqrt(dot(closest, closest));
    const Real offset = min(miss, Real(0.9));
    const Vec3<Real> entry = (offset / miss) * closest - quick_sqrt(1 - offset * offset) * forth;
    nearest = max(bound(unit(entry)), nearest);

    // The plane across the frustum in the world, which suits a disc seen edge-on.
    const auto& [x, y, z] = frame.to_sphere;
    const Vec3<Real> across{-e.x * reciprocal(dot(x, x)), -e.y * reciprocal(dot(y, y)),
                            -e.z * reciprocal(dot(z, z))};
    nearest = max(bound(unit(across)), nearest);

    constexpr Real kGreatest = std::numeric_limits<float>::max();
    if (!is_finite(nearest)) return kInfinity<float>;
    return static_cast<float>(min(nearest * Real(1 - 1e-5), kGreatest));
  }
};

/// Bounds directions by their slopes, in a frame about the first of them.
template <class Real>
struct FrustumFit {
  Mat3<Real> frame;
  Vec2<Real> low{}, high{};

  /// The frustum's `down` is about along the vector of that name. `first` is of unit length.
  BACKLIT_HD FrustumFit(const Vec3<Real>& first, const Vec3<Real>& down) {
    const Vec3<Real> right = Normalized<Real, 3>(cross(down, first)).unit;
    frame = {right, cross(first, right), first};
  }

  BACKLIT_HD void include(const Vec3<Real>& direction) {
    if (is_zero(direction) || !is_finite(direction)) return;
    const Vec3<Real> own = frame * direction;
    const Vec2<Real> slope = reciprocal(own.z) * Vec2<Real>{own.x, own.y};
    low = min(slope, low);
    high = max(slope, high);
    const bool is_near = own.z > Real(1e-30) && own.z < Real(1e30) && dot(slope, slope) < 3;
    if (!is_near) high.x = kInfinity<Real>;
  }

  /// It holds all directions if these are far apart, or if there is no frame.
  [[nodiscard]] BACKLIT_HD TileFrustum<Real> frustum() const {
    if (!is_finite(high.x) || is_zero(frame.x)) return {};
    const Vec2<Real> middle = Real(0.5) * (low + high);
    const Vec2<Real> half = Real(0.5) * (high - low);
    constexpr Real kSlack = 2 * kAngleSlack;
    return {frame.z + middle.x * frame.x + middle.y * frame.y, (half.x + kSlack) * frame.x,
            (half.y + kSlack) * frame.y};
  }
};

}  // namespace backlit::ellipsoids
