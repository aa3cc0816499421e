// Follows a surface from triangle to triangle, along the line from one pixel's centre to the next.
#pragma once

#include "mesh/antialias/frame.h"

namespace backlit::mesh {

enum class TrailStop : uint8_t {
  Arrived,
  Ended,  ///< The surface has an open edge, or folds back.
  Met,    ///< The trail has entered the triangle that it was to look out for.
};

/// A place on the surface: the piece of the line that lies in one triangle, and a heading.
template <class Real>
class Trail {
 public:
  using Frame = PairFrame<Real>;

  BACKLIT_HD Trail(const Frame& frame, const int32_t* topology)
      : frame_(frame), topology_(topology) {}

  /// Starts in the triangle that one of the two pixels shows. False if there is none.
  BACKLIT_HD bool start(int triangle) {
    const Corners<int> vertices = frame_.geometry().triangles[triangle];
    if (!frame_.geometry().vertices.has(vertices)) return false;
    const Corners<int> across = load_row<3>(topology_, triangle);
    Corners<Vec4<Real>> points = frame_.points(vertices);
    if (!frame_.pass_between(points)) return false;

    below_ = {vertices.x, points.x};
    above_ = {vertices.y, points.y};
    third_ = {vertices.z, points.z};
    if (is_above(below_) == is_above(above_)) swap(above_, third_);
    if (is_above(below_)) swap(below_, above_);
    triangle_ = origin_ = triangle;
    ahead_ = {distance(below_, above_), opposite(third_, vertices, across)};
    behind_ = {distance_via(third_),
               opposite(is_above(third_) ? above_ : below_, vertices, across)};
    heading_ = ahead_.distance < behind_.distance ? -1 : 1;
    return true;
  }

  BACKLIT_HD void face(int heading) {
    if (heading == heading_) return;
    heading_ = heading;
    origin_ = triangle_;
    swap(ahead_, behind_);
    take_third();
  }

  /// Steps into the next triangle, unless the surface ends or folds back at `exit()`.
  BACKLIT_HD bool advance() { return step(false); }

  /// Goes either way, as far as the triangle that lies at `r`.
  BACKLIT_HD TrailStop seek(Real r, int look_out_for) {
    if (heading_ * (r - behind_.distance) < 0) face(-heading_);
    while (heading_ * (r - exit()) > 0) {
      if (!advance()) return TrailStop::Ended;
      if (triangle_ == look_out_for) return TrailStop::Met;
    }
    return TrailStop::Arrived;
  }

  /// A rough surface folds many times within a pixel. This goes on from the first fold while the
  /// surface stays between `low` and `high`, and gives the vertices of the one that reaches
  /// furthest.
  BACKLIT_HD Vec2<int> outermost_edge(Real low, Real high) {
    const int outwards = heading_;
    Vec2<int> edge{below_.vertex, above_.vertex};
    for (Real furthest = exit(); exit() > low && exit() < high;) {
      const Vec2<int> last_edge{below_.vertex, above_.vertex};
      const Real last_exit = exit();
      const bool was_outwards = heading_ == outwards;
      const bool goes_on = step(true);
      const bool ends = was_outwards && (!goes_on || heading_ != outwards);
      if (ends && outwards * (last_exit - furthest) > 0) {
        edge = last_edge;
        furthest = last_exit;
      }
      if (!goes_on) break;
    }
    return edge;
  }

  [[nodiscard]] BACKLIT_HD const Frame& frame() const { return frame_; }
  [[nodiscard]] BACKLIT_HD int triangle() const { return triangle_; }
  [[nodiscard]] BACKLIT_HD int heading() const { return heading_; }
  [[nodiscard]] BACKLIT_HD Real exit() const { return ahead_.distance; }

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

  /// Where the line leaves the triangle, and what it enters there.
  struct Gate {
    Real distance;
    int triangle;
  };

  BACKLIT_HD bool step(bool round_folds) {
    const int next = ahead_.triangle;
    const Geometry<Real>& geometry = frame_.geometry();
    if (!in_range(next, geometry.triangles.count) || next == origin_ || ++steps_ > kMaxSteps) {
      return false;
    }
    const Corners<int> vertices = geometry.triangles[next];
    const Corners<int> across = load_row<3>(topology_, next);
    const int wing = vertices.x ^ vertices.y ^ vertices.z ^ below_.vertex ^ above_.vertex;
    if (!in_range(wing, geometry.vertices.count)) return false;

    const Corner corner{wing, frame_.point(wing)};
    const Real distance = distance_via(corner);
    const bool folds = !(heading_ * (distance - exit()) >= 0);
    if ((folds && !round_folds) || !is_finite(corner.point)) return false;
    third_ = corner;
    take_third();
    behind_ = {exit(), triangle_};
    ahead_ = {distance, opposite(third_, vertices, across)};
    triangle_ = next;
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

  static BACKLIT_HD int opposite(Corner corner, const Corners<int>& vertices,
                                 const Corners<int>& across) {
    return corner.vertex == vertices.x   ? across.x
           : corner.vertex == vertices.y ? across.y
                                         : across.z;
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
  const int32_t* topology_;

  int triangle_ = -1;
  int origin_ = -1;  ///< Where the trail last started or turned.
  Corner below_{};   ///< With `above_`, the ends of the edge ahead.
  Corner above_{};
  Corner third_{};
  Gate ahead_{};
  Gate behind_{};
  int heading_ = 1;
  int steps_ = 0;
};

}  // namespace backlit::mesh
