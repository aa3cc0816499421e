// Follows a surface from triangle to triangle, along the line from one pixel's centre to the next.
//
// Coordinates are (r, q), in pixels: the first centre is (0, 0) and the second (1, 0). Points stay
// homogeneous, as (r w, q w, z, w), so triangles that reach behind the camera need no care.
#pragma once

#include "mesh/antialias/blend.h"

namespace backlit::mesh {

/// Takes clip space to those coordinates.
template <class Real>
struct PairFrame {
  BACKLIT_HD PairFrame(const Extent& extent, const Pixel& first, Direction direction)
      : direction(direction),
        half_size(Real(0.5) * cast<Real>(Vec2<int>{extent.width, extent.height})),
        offset(direction.align(half_size - cast<Real>(Vec2<int>{first.x, first.y}) -
                               Vec2<Real>{0.5, 0.5})) {}

  BACKLIT_HD Vec4<Real> operator()(const Vec4<Real>& position) const {
    const Vec4<Real> p = scale(position) * position;
    const Vec2<Real> at = direction.align(half_size * Vec2<Real>{p.x, p.y});
    return {std::fma(offset.x, p.w, at.x), std::fma(offset.y, p.w, at.y), p.z, p.w};
  }

  [[nodiscard]] BACKLIT_HD Vec4<Real> backward(const Vec4<Real>& position,
                                               const Vec4<Real>& grad) const {
    const Vec2<Real> across{grad.x, grad.y};
    const Vec2<Real> g = half_size * direction.align_backward(across);
    return scale(position) * Vec4<Real>{g.x, g.y, grad.z, grad.w + dot(offset, across)};
  }

  /// A point's scale does not move it; choosing one keeps products in range.
  static BACKLIT_HD Real scale(const Vec4<Real>& p) {
    return normalising_scale(max(max(abs(p.x), abs(p.y)), abs(p.w)));
  }

  Direction direction;
  Vec2<Real> half_size;
  Vec2<Real> offset;
};

enum class TrailStop : uint8_t {
  Arrived,
  Ended,  ///< The surface has an open edge, or folds back.
  Met,    ///< The trail has entered the triangle that it was to look out for.
};

/// A place on the surface: the piece of the line that lies in one triangle, and a heading.
template <class Real>
class Trail {
 public:
  BACKLIT_HD Trail(const Geometry<Real>& geometry, const int32_t* topology, int image,
                   const PairFrame<Real>& frame)
      : geometry_(&geometry), topology_(topology), image_(image), frame_(frame) {}

  /// Starts in the triangle that one of the two pixels shows. False if there is none.
  BACKLIT_HD bool start(int triangle) {
    triangle_ = triangle;
    vertices_ = geometry_->triangles[triangle];
    if (!geometry_->vertices.has(vertices_)) return false;
    load_corners();
    if (!straddles()) {
      frame_.offset.y -= line_through_triangle();
      load_corners();
      if (!straddles()) return false;
    }
    if (is_above(below_) == is_above(above_)) swap(above_, third_);
    if (is_above(below_)) swap(below_, above_);
    exit_ = distance(below_, above_);
    entry_ = is_above(third_) ? distance(below_, third_) : distance(third_, above_);
    heading_ = exit_ < entry_ ? -1 : 1;
    return true;
  }

  BACKLIT_HD void face(int heading) {
    if (heading == heading_) return;
    heading_ = heading;
    swap(entry_, exit_);
    if (is_above(third_)) swap(third_, above_);
    else swap(third_, below_);
  }

  /// Steps into the next triangle, unless the surface ends or folds back at `exit()`.
  BACKLIT_HD bool advance() { return step(false); }

  /// A rough surface folds many times within a pixel. From the first fold, this goes on to the one
  /// that reaches furthest, while the surface stays between `low` and `high`.
  BACKLIT_HD void skirt(Real low, Real high) {
    Trail scout = *this;
    for (Trail last = scout; last.exit_ > low && last.exit_ < high; last = scout) {
      const bool goes_on = scout.step(true);
      const bool ends = last.heading_ == heading_ && (!goes_on || scout.heading_ != heading_);
      if (ends && heading_ * (last.exit_ - exit_) > 0) *this = last;
      if (!goes_on) return;
    }
  }

  /// Goes either way, as far as the triangle that lies at `r`.
  BACKLIT_HD TrailStop seek(Real r, int look_out_for) {
    if (heading_ * (r - entry_) < 0) face(-heading_);
    while (heading_ * (r - exit_) > 0) {
      if (!advance()) return TrailStop::Ended;
      if (triangle_ == look_out_for) return TrailStop::Met;
    }
    return TrailStop::Arrived;
  }

  [[nodiscard]] BACKLIT_HD int triangle() const { return triangle_; }
  [[nodiscard]] BACKLIT_HD int heading() const { return heading_; }
  [[nodiscard]] BACKLIT_HD Real exit() const { return exit_; }

  /// How far apart the lines of two trails are; see `line_through_triangle`.
  [[nodiscard]] BACKLIT_HD Real separation(const Trail& other) const {
    return abs(frame_.offset.y - other.frame_.offset.y);
  }

  /// The edge ahead, as the coefficients of (r, q, 1) in a function that is zero on it.
  [[nodiscard]] BACKLIT_HD Vec3<Real> edge() const { return cross(flat(below_), flat(above_)); }

  BACKLIT_HD void exit_backward(Real grad, const Accumulator<Real>& grad_positions) const {
    const Vec3<Real> line = edge();
    const Vec4<Real> normal{1, line.y / line.x, 0, -exit_};
    const Real per_weight = grad / cut(below_, above_).y;
    add(below_, per_weight * above_.point.y * normal, grad_positions);
    add(above_, -per_weight * below_.point.y * normal, grad_positions);
  }

  /// The triangle's depth less `datum`, as the coefficients of (r, q, 1). A datum near that depth
  /// keeps the slopes of a small triangle from cancelling.
  [[nodiscard]] BACKLIT_HD Vec3<Real> plane(Real datum) const {
    const auto rise = [&](const Corner& c) { return std::fma(-datum, c.point.w, c.point.z); };
    const Corners<Vec3<Real>> weights = weight_planes();
    return rise(below_) * weights.x + rise(above_) * weights.y + rise(third_) * weights.z;
  }

  /// The adjoint of the depth at `r`.
  BACKLIT_HD void depth_backward(Real r, Real datum, Real grad,
                                 const Accumulator<Real>& grad_positions) const {
    const Vec3<Real> depth = plane(datum);
    const Vec4<Real> normal = grad * Vec4<Real>{-depth.x, -depth.y, 1, -depth.z - datum};
    const Corners<Vec3<Real>> weights = weight_planes();
    add(below_, at(weights.x, r) * normal, grad_positions);
    add(above_, at(weights.y, r) * normal, grad_positions);
    add(third_, at(weights.z, r) * normal, grad_positions);
  }

  static BACKLIT_HD Real at(const Vec3<Real>& coefficients, Real r) {
    return coefficients.x * r + coefficients.z;
  }

 private:
  /// After this many triangles the surface is taken to end. A corrupt topology can lead in circles.
  static constexpr int kMaxSteps = 4096;

  struct Corner {
    int vertex;
    Vec4<Real> point;
  };

  BACKLIT_HD bool step(bool round_folds) {
    const int edge = third_.vertex == vertices_.x ? 0 : third_.vertex == vertices_.y ? 1 : 2;
    const int next = topology_[int64_t{3} * triangle_ + edge];
    const Corners<int> vertices = geometry_->triangles[next];
    const int wing = vertices.x ^ vertices.y ^ vertices.z ^ below_.vertex ^ above_.vertex;
    if (!in_range(wing, geometry_->vertices.count) || ++steps_ > kMaxSteps) return false;

    const Corner corner = load(wing);
    const Real exit = is_above(corner) ? distance(below_, corner) : distance(corner, above_);
    const bool folds = !(heading_ * (exit - exit_) >= 0);
    if ((folds && !round_folds) || !is_finite(corner.point)) return false;
    third_ = corner;
    if (is_above(corner)) swap(third_, above_);
    else swap(third_, below_);
    triangle_ = next;
    vertices_ = vertices;
    entry_ = exit_;
    exit_ = exit;
    if (folds) heading_ = -heading_;
    return true;
  }

  [[nodiscard]] BACKLIT_HD Corner load(int vertex) const {
    return {vertex, frame_(geometry_->position(image_, vertex))};
  }

  BACKLIT_HD void load_corners() {
    below_ = load(vertices_.x);
    above_ = load(vertices_.y);
    third_ = load(vertices_.z);
  }

  static BACKLIT_HD bool is_above(const Corner& corner) { return corner.point.y >= 0; }

  [[nodiscard]] BACKLIT_HD bool straddles() const {
    return is_above(below_) != is_above(above_) || is_above(below_) != is_above(third_);
  }

  /// Snapping can give a pixel to a triangle that misses its line by up to 1/32 pixel. The trail
  /// then takes a line just past the nearest corner. It is rounded so as to have no derivative.
  [[nodiscard]] BACKLIT_HD Real line_through_triangle() const {
    Vec4<Real> nearest = below_.point;
    if (height(above_.point) < height(nearest)) nearest = above_.point;
    if (height(third_.point) < height(nearest)) nearest = third_.point;
    const Vec4<Real> inner = below_.point + above_.point + third_.point;
    const Vec4<Real> point = nearest + min<Real>(nearest.w / abs(64 * inner.y), 1) * inner;
    return rint(1024 * point.y / point.w) / 1024;
  }

  static BACKLIT_HD Real height(const Vec4<Real>& p) {
    return p.w > 0 ? abs(p.y) / p.w : kInfinity<Real>;
  }

  /// (r w, w) where an edge meets the line.
  static BACKLIT_HD Vec2<Real> cut(const Corner& below, const Corner& above) {
    return above.point.y * Vec2<Real>{below.point.x, below.point.w} -
           below.point.y * Vec2<Real>{above.point.x, above.point.w};
  }

  /// The same as r. On its way behind the camera, a surface leaves the image to one side.
  static BACKLIT_HD Real distance(const Corner& below, const Corner& above) {
    const Vec2<Real> point = cut(below, above);
    return point.y > 0 ? point.x / point.y : std::copysign(kInfinity<Real>, point.x);
  }

  static BACKLIT_HD Vec3<Real> flat(const Corner& c) { return {c.point.x, c.point.y, c.point.w}; }

  /// The weights that make (r, q, 1) of the three corners, each as the coefficients of (r, q, 1).
  [[nodiscard]] BACKLIT_HD Corners<Vec3<Real>> weight_planes() const {
    const Real per_volume = 1 / dot(flat(third_), edge());
    return {per_volume * cross(flat(above_), flat(third_)),
            per_volume * cross(flat(third_), flat(below_)), per_volume * edge()};
  }

  BACKLIT_HD void add(const Corner& corner, const Vec4<Real>& grad,
                      const Accumulator<Real>& grad_positions) const {
    grad_positions.add_row(geometry_->vertices.row(image_, corner.vertex),
                           frame_.backward(geometry_->position(image_, corner.vertex), grad));
  }

  const Geometry<Real>* geometry_;
  const int32_t* topology_;
  int image_;
  PairFrame<Real> frame_;

  int triangle_ = -1;
  Corners<int> vertices_{};
  Corner below_{};  ///< With `above_`, the ends of the edge ahead.
  Corner above_{};
  Corner third_{};
  Real entry_ = 0;
  Real exit_ = 0;
  int heading_ = 1;
  int steps_ = 0;
};

}  // namespace backlit::mesh
