// From clip space to snapped triangles: culling, clipping and projection.
//
// Only what crosses the near or far plane or leaves the guard band is clipped (Sutherland and
// Hodgman 1974). An edge is always cut from its inner end and by the planes in one order, so the
// triangles that share it get the same points, and clipped meshes stay watertight.
#pragma once

#include "mesh/rasterize/coverage.h"

namespace backlit::mesh {

enum class Placement : uint8_t { Outside, Inside, Crossing };

template <class Real>
class Viewport {
 public:
  explicit Viewport(const Extent& extent)
      : centre_{extent.width * kSubpixels / 2, extent.height * kSubpixels / 2},
        scale_(cast<Real>(centre_)),
        guard_{guard_for(centre_.x), guard_for(centre_.y)} {}

  [[nodiscard]] BACKLIT_HD Placement place(const Corners<Vec4<Real>>& corners) const {
    const auto [a, b, c] = corners;
    if (contains(a) && contains(b) && contains(c)) return Placement::Inside;
    if (!is_finite(a) || !is_finite(b) || !is_finite(c)) return Placement::Outside;
    BACKLIT_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      if (a[axis] > a.w && b[axis] > b.w && c[axis] > c.w) return Placement::Outside;
      if (-a[axis] > a.w && -b[axis] > b.w && -c[axis] > c.w) return Placement::Outside;
    }
    return Placement::Crossing;
  }

  /// Whether it is `Inside`, without a branch.
  [[nodiscard]] BACKLIT_HD bool contains(const Corners<Vec4<Real>>& corners) const {
    return contains(corners.x) & contains(corners.y) & contains(corners.z);
  }

  /// For a triangle that is `Inside`.
  [[nodiscard]] BACKLIT_HD Corners<Vec2<int>> snap(const Corners<Vec4<Real>>& corners) const {
    return {snap(corners.x), snap(corners.y), snap(corners.z)};
  }

  static BACKLIT_HD Corners<float> depths(const Corners<Vec4<Real>>& corners) {
    return {depth(corners.x), depth(corners.y), depth(corners.z)};
  }

  /// The visible part of a triangle that is `Crossing`.
  struct Polygon {
    static constexpr int kMaxCorners = 9;  // Each of six planes can add one.

    Vec2<int> corners[kMaxCorners];
    float depths[kMaxCorners];
    int pieces;

    [[nodiscard]] BACKLIT_HD SnappedTriangle piece(int i) const {
      return {{corners[0], corners[i + 1], corners[i + 2]},
              {depths[0], depths[i + 1], depths[i + 2]}};
    }
  };

  [[nodiscard]] BACKLIT_HD Polygon clip(const Corners<Vec4<Real>>& corners) const {
    Outline outline{{cast<double>(corners.x), cast<double>(corners.y), cast<double>(corners.z)}, 3};
    for (int plane = 0; plane < 6; ++plane) {
      const int axis = 2 - plane / 2;
      outline = cut(outline, axis, plane % 2 == 0 ? 1 : -1, axis == 2 ? 1 : guard_[axis]);
    }

    Polygon polygon{};
    for (int i = 0; i < outline.size; ++i) {
      Vec4<Real> point = cast<Real>(outline.points[i]);
      // Only the origin is left with w = 0, and a triangle through it is seen edge-on.
      if (!(point.w > 0) || !is_finite(point)) return polygon;
      point.x = clamp(point.x, -guard_.x * point.w, guard_.x * point.w);
      point.y = clamp(point.y, -guard_.y * point.w, guard_.y * point.w);
      point.z = clamp(point.z, -point.w, point.w);
      polygon.corners[i] = snap(point);
      polygon.depths[i] = depth(point);
    }
    polygon.pieces = outline.size - 2;
    return polygon;
  }

 private:
  struct Outline {
    Vec4<double> points[Polygon::kMaxCorners];
    int size;

    BACKLIT_HD void append(const Vec4<double>& point) {
      if (size < Polygon::kMaxCorners) points[size++] = point;
    }
  };

  /// A power of two, so that testing against it is exact in either precision.
  static Real guard_for(int half_size) {
    return static_cast<Real>(std::bit_floor(static_cast<uint32_t>(kGuardBand / half_size)));
  }

  /// Whether the point can be projected as it is. False for anything that is not finite.
  [[nodiscard]] BACKLIT_HD bool contains(const Vec4<Real>& p) const {
    return (abs(p.x) <= guard_.x * p.w) & (abs(p.y) <= guard_.y * p.w) & (abs(p.z) <= p.w) &
           (p.w > 0) & (p.w < kGreatestW);
  }

  [[nodiscard]] BACKLIT_HD Vec2<int> snap(const Vec4<Real>& p) const {
    return centre_ + Vec2<int>{static_cast<int>(rint(p.x / p.w * scale_.x)),
                               static_cast<int>(rint(p.y / p.w * scale_.y))};
  }

  static BACKLIT_HD float depth(const Vec4<Real>& p) { return static_cast<float>(p.z / p.w); }

  /// Keeps the part where sign * p[axis] <= slope * p.w.
  static BACKLIT_HD Outline cut(const Outline& outline, int axis, double sign, double slope) {
    Outline kept{};
    for (int i = 0; i < outline.size; ++i) {
      Vec4<double> from = outline.points[i];
      Vec4<double> to = outline.points[i + 1 == outline.size ? 0 : i + 1];
      double from_room = slope * from.w - sign * from[axis];
      double to_room = slope * to.w - sign * to[axis];
      if (from_room >= 0) kept.append(from);
      if (!(from_room > 0 && to_room < 0) && !(from_room < 0 && to_room > 0)) continue;

      if (from_room < 0) {
        swap(from, to);
        swap(from_room, to_room);
      }
      const double t = from_room / (from_room - to_room);
      for (int k = 0; k < 4; ++k) from[k] = std::fma(t, to[k] - from[k], from[k]);
      kept.append(from);
    }
    return kept;
  }

  /// Below this, the guard band's product with w is finite.
  static constexpr Real kGreatestW = std::numeric_limits<Real>::max() / kGuardBand;

  Vec2<int> centre_;
  Vec2<Real> scale_;
  Vec2<Real> guard_;
};

}  // namespace backlit::mesh
