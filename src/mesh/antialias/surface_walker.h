// Walks over a surface from triangle to triangle, along the line from one pixel's centre to the
// next.
#pragma once

#include "mesh/antialias/frame.h"
#include "mesh/antialias/topology.h"

namespace backlit::mesh {

enum class WalkResult : uint8_t {
  Arrived,
  Ended,  ///< The surface has an open edge, or folds back.
  Met,    ///< The walk has reached its target triangle.
};

/// A place on the surface: the piece of the line that lies in one triangle, and a heading.
template <class Real>
class SurfaceWalker {
 public:
  using Frame = PairFrame<Real>;

  BACKLIT_HD SurfaceWalker(const Frame& frame, const Link* topology)
      : frame_(frame), topology_(topology) {}

  /// Starts in the triangle that one of the two pixels shows. False if there is none.
  BACKLIT_HD bool start(int triangle) {
    const Corners<int> vertices = frame_.geometry().triangles[triangle];
    if (!frame_.geometry().vertices.has(vertices)) return false;

    Corners<Vec4<Real>> points = frame_.points(vertices);
    if (!frame_.pass_between(points)) return false;

    below_ = {vertices.x, points.x};
    above_ = {vertices.y, points.y};
    third_ = {vertices.z, points.z};
    if (is_above(below_) == is_above(above_)) swap(above_, third_);
    if (is_above(below_)) swap(below_, above_);
    triangle_ = origin_ = triangle;
    exit_ = distance(below_, above_);
    entry_ = distance_via(third_);
    heading_ = exit_ < entry_ ? -1 : 1;
    return true;
  }

  BACKLIT_HD void face(int heading) {
    if (heading == heading_) return;
    heading_ = heading;
    origin_ = triangle_;
    swap(entry_, exit_);
    take_third();
  }

  /// Steps into the next triangle, unless the surface ends or folds back at `exit()`.
  BACKLIT_HD bool advance() { return step(ahead(), false); }

  /// Goes either way, as far as the triangle that lies at `r`.
  BACKLIT_HD WalkResult seek(Real r, int target) {
    if (heading_ * (r - entry_) < 0) face(-heading_);
    while (heading_ * (r - exit_) > 0) {
      const Link link = ahead();
      if (link.triangle == target && target >= 0) return WalkResult::Met;
      if (!step(link, false)) return WalkResult::Ended;
    }
    return WalkResult::Arrived;
  }

  /// A rough surface folds many times within a pixel. This goes on from the first fold while the
  /// surface stays between `low` and `high`, and gives the one that reaches furthest.
  BACKLIT_HD Edge outermost_edge(Real low, Real high) {
    const int outwards = heading_;
    Edge outermost = edge();
    for (Real furthest = exit_; exit_ > low && exit_ < high;) {
      const Edge last_edge = edge();
      const Real last_exit = exit_;
      const bool was_outwards = heading_ == outwards;
      const bool goes_on = step(ahead(), true);
      const bool ends = was_outwards && (!goes_on || heading_ != outwards);
      if (ends && outwards * (last_exit - furthest) > 0) {
        outermost = last_edge;
        furthest = last_exit;
      }
      if (!goes_on) break;
    }
    return outermost;
  }

  [[nodiscard]] BACKLIT_HD const Frame& frame() const { return frame_; }
  [[nodiscard]] BACKLIT_HD int triangle() const { return triangle_; }
  [[nodiscard]] BACKLIT_HD int heading() const { return heading_; }
  [[nodiscard]] BACKLIT_HD Real exit() const { return exit_; }

  /// The edge at `exit()`, and the triangle across it.
  [[nodiscard]] BACKLIT_HD Edge edge() const { return {triangle_, {below_.vertex, above_.vertex}}; }
  [[nodiscard]] BACKLIT_HD int next_triangle() const { return ahead().triangle; }

  [[nodiscard]] BACKLIT_HD Vec3<Real> depth(Real datum) const {
    return DepthPlane<Real>(frame_, {below_.vertex, above_.vertex, third_.vertex}, datum).depth();
  }

 private:
  /// After this many triangles the surface is taken to end. A corrupt topology can lead in circles
  /// that never come back to the origin.
  static constexpr int kMaxSteps = 4096;

  struct Corner {
    int vertex;
    Vec4<Real> point;
  };

  [[nodiscard]] BACKLIT_HD Link ahead() const {
    return topology_[Link::place(triangle_, third_.vertex, below_.vertex, above_.vertex)];
  }

  BACKLIT_HD bool step(Link link, bool round_folds) {
    const Geometry<Real>& geometry = frame_.geometry();
    const bool exists = in_range(link.triangle, geometry.triangles.count) &&
                        in_range(link.opposite, geometry.vertices.count);
    if (!exists || link.triangle == origin_ || ++steps_ > kMaxSteps) return false;

    const Corner corner{link.opposite, frame_.point(link.opposite)};
    const Real distance = distance_via(corner);
    const bool folds = !(heading_ * (distance - exit_) >= 0);
    if ((folds && !round_folds) || !is_finite(corner.point)) return false;
    third_ = corner;
    take_third();
    entry_ = exit_;
    exit_ = distance;
    triangle_ = link.triangle;
    if (folds) heading_ = -heading_;
    return true;
  }

  /// Makes the other edge that the line crosses the one ahead.
  BACKLIT_HD void take_third() {
    const Corner third = third_;
    const bool up = is_above(third);
    third_ = up ? Corner(above_) : Corner(below_);
    above_ = up ? Corner(third) : Corner(above_);
    below_ = up ? Corner(below_) : Corner(third);
  }

  static BACKLIT_HD bool is_above(const Corner& corner) { return Frame::is_above(corner.point); }

  /// r where an edge meets the line. On its way behind the camera, a surface leaves the image to
  /// one side.
  static BACKLIT_HD Real distance(Corner below, Corner above) {
    const Vec2<Real> cut = Frame::cut(below.point, above.point);
    return cut.y > 0 ? cut.x * reciprocal(cut.y) : std::copysign(kInfinity<Real>, cut.x);
  }

  /// The same for the edge from a corner to the end of the one ahead that lies across the line.
  [[nodiscard]] BACKLIT_HD Real distance_via(const Corner& corner) const {
    const bool up = is_above(corner);
    return distance(up ? Corner(below_) : Corner(corner), up ? Corner(corner) : Corner(above_));
  }

  Frame frame_;
  const Link* topology_;

  int triangle_ = -1;
  int origin_ = -1;  ///< Where the walk last started or turned.
  Corner below_{};   ///< With `above_`, the ends of the edge ahead.
  Corner above_{};
  Corner third_{};
  Real entry_ = 0;
  Real exit_ = 0;
  int heading_ = 1;
  int steps_ = 0;
};

}  // namespace backlit::mesh
