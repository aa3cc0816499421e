// A mesh as seen from the line between two neighbouring pixels' centres.
//
// Coordinates are (r, q), in pixels: the first centre is (0, 0) and the second (1, 0). Points stay
// homogeneous, as (r w, q w, z, w), so triangles that reach behind the camera need no care. A line
// or a depth is given by its coefficients of (r, q, 1).
#pragma once

#include "mesh/antialias/blend.h"

namespace backlit::mesh {

template <class Real>
class PairFrame {
 public:
  BACKLIT_HD PairFrame(const Picture<Real>& picture, const Pixel& first, Direction direction)
      : geometry_(picture.geometry),
        image_(first.image),
        direction_(direction),
        half_size_(Real(0.5) * cast<Real>(Vec2<int>{picture.extent.width, picture.extent.height})),
        offset_(direction.align(half_size_ - cast<Real>(Vec2<int>{first.x, first.y}) -
                                Vec2<Real>{0.5, 0.5})) {}

  [[nodiscard]] BACKLIT_HD const Geometry<Real>& geometry() const { return geometry_; }

  [[nodiscard]] BACKLIT_HD Vec4<Real> point(int vertex) const {
    const Vec4<Real> position = geometry_.position(image_, vertex);
    const Vec4<Real> p = scale(position) * position;
    const Vec2<Real> at = direction_.align(half_size_ * Vec2<Real>{p.x, p.y});
    return {std::fma(offset_.x, p.w, at.x), std::fma(offset_.y, p.w, at.y), p.z, p.w};
  }

  [[nodiscard]] BACKLIT_HD Corners<Vec4<Real>> points(const Corners<int>& vertices) const {
    return {point(vertices.x), point(vertices.y), point(vertices.z)};
  }

  template <class Sums>
  BACKLIT_HD void point_backward(int vertex, const Vec4<Real>& grad,
                                 const Sums& grad_positions) const {
    const Vec2<Real> across{grad.x, grad.y};
    const Vec2<Real> g = half_size_ * direction_.align_backward(across);
    grad_positions.add_row(geometry_.vertices.row(image_, vertex),
                           scale(geometry_.position(image_, vertex)) *
                               Vec4<Real>{g.x, g.y, grad.z, grad.w + dot(offset_, across)});
  }

  /// Snapping can give a pixel to a triangle that misses its line by up to 1/32 pixel. This then
  /// moves the line just past the nearest of the points, by an amount that is rounded so as to have
  /// no derivative. Returns whether they now lie on both sides of it.
  BACKLIT_HD bool pass_between(Corners<Vec4<Real>>& points) {
    if (straddle(points)) return true;
    Vec4<Real> nearest = points.x;
    if (height(points.y) < height(nearest)) nearest = points.y;
    if (height(points.z) < height(nearest)) nearest = points.z;
    const Vec4<Real> inner = points.x + points.y + points.z;
    const Vec4<Real> past =
        nearest + min<Real>(nearest.w * reciprocal(abs(64 * inner.y)), 1) * inner;
    const Real shift = rint(1024 * past.y * reciprocal(past.w)) / 1024;

    offset_.y -= shift;
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) points[k].y -= shift * points[k].w;
    return straddle(points);
  }

  /// How far `pass_between` has moved two lines apart.
  [[nodiscard]] BACKLIT_HD Real separation(const PairFrame& other) const {
    return abs(offset_.y - other.offset_.y);
  }

  /// In pixels, the most by which the line is off the image's centre.
  [[nodiscard]] BACKLIT_HD Real reach() const { return max(half_size_.x, half_size_.y); }

  static BACKLIT_HD bool is_above(const Vec4<Real>& point) { return point.y >= 0; }

  /// (r w, w) where the edge between two points meets the line.
  static BACKLIT_HD Vec2<Real> cut(const Vec4<Real>& below, const Vec4<Real>& above) {
    return above.y * Vec2<Real>{below.x, below.w} - below.y * Vec2<Real>{above.x, above.w};
  }

  static BACKLIT_HD Vec3<Real> flat(const Vec4<Real>& p) { return {p.x, p.y, p.w}; }

 private:
  /// A point's scale does not move it; choosing one keeps products in range.
  static BACKLIT_HD Real scale(const Vec4<Real>& p) {
    return normalising_scale(max(max(abs(p.x), abs(p.y)), abs(p.w)));
  }

  static BACKLIT_HD bool straddle(const Corners<Vec4<Real>>& p) {
    return is_above(p.x) != is_above(p.y) || is_above(p.x) != is_above(p.z);
  }

  static BACKLIT_HD Real height(const Vec4<Real>& p) {
    return p.w > 0 ? abs(p.y) * reciprocal(p.w) : kInfinity<Real>;
  }

  Geometry<Real> geometry_;
  int image_;
  Direction direction_;
  Vec2<Real> half_size_;
  Vec2<Real> offset_;
};

/// The value at (r, 0).
template <class Real>
BACKLIT_HD Real value_at(const Vec3<Real>& coefficients, Real r) {
  return coefficients.x * r + coefficients.z;
}

/// A triangle's depth less a datum. One that is near that depth keeps the slopes of a small
/// triangle from cancelling.
template <class Real>
class DepthPlane {
 public:
  using Frame = PairFrame<Real>;

  BACKLIT_HD DepthPlane(const Frame& frame, const Corners<int>& vertices, Real datum)
      : frame_(frame), vertices_(vertices), datum_(datum) {
    const Corners<Vec4<Real>> p = frame.points(vertices);
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) {
      weights_[k] = cross(Frame::flat(p[(k + 1) % 3]), Frame::flat(p[(k + 2) % 3]));
    }
    const Real per_volume = reciprocal(dot(Frame::flat(p.x), weights_.x));
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) {
      weights_[k] = per_volume * weights_[k];
      depth_ += std::fma(-datum, p[k].w, p[k].z) * weights_[k];
    }
  }

  [[nodiscard]] BACKLIT_HD Vec3<Real> depth() const { return depth_; }

  /// The adjoint of the depth at (r, 0).
  template <class Sums>
  BACKLIT_HD void backward(Real r, Real grad, const Sums& grad_positions) const {
    const Vec4<Real> normal = grad * Vec4<Real>{-depth_.x, -depth_.y, 1, -depth_.z - datum_};
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) {
      frame_.point_backward(vertices_[k], value_at(weights_[k], r) * normal, grad_positions);
    }
  }

 private:
  Frame frame_;
  Corners<int> vertices_;
  Real datum_;
  Corners<Vec3<Real>> weights_{};  ///< Those that make (r, q, 1) of the three corners.
  Vec3<Real> depth_{};
};

}  // namespace backlit::mesh
