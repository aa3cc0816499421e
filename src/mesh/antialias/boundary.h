// Where the surface that one pixel shows gives way to what its neighbour shows: at a silhouette, or
// where two triangles intersect. Its place is a smooth function of the few vertices that define it.
#pragma once

#include "mesh/antialias/frame.h"

namespace backlit::mesh {

/// How far snapping, and `PairFrame::pass_between`, can move a steep edge.
inline constexpr float kEdgeMargin = 0.125;

/// The same for an intersection: the pixels were given out by snapped triangles.
inline constexpr float kIntersectionMargin = 0.25;

/// Names a boundary, by an edge's two vertices or by the complements of two triangles.
struct alignas(8) BoundaryKey {
  int32_t a, b;

  static BACKLIT_HD BoundaryKey edge(const Vec2<int>& vertices) { return {vertices.x, vertices.y}; }
  static BACKLIT_HD BoundaryKey intersection(int one, int other) { return {~one, ~other}; }

  [[nodiscard]] BACKLIT_HD bool is_edge() const { return a >= 0; }
};

/// The boundary between a pixel and its neighbour in +x or +y.
template <class Real>
class PairBoundary {
 public:
  BACKLIT_HD PairBoundary(const Picture<Real>& picture, const Pixel& first, Direction direction,
                          BoundaryKey key)
      : frame_(picture, first, direction), key_(key) {
    if (key.is_edge()) locate_edge();
    else locate_intersection(picture.raster.depth(first.index));
  }

  /// In pixels from the first centre.
  [[nodiscard]] BACKLIT_HD Real distance() const { return distance_; }

  [[nodiscard]] BACKLIT_HD bool lies_between() const {
    const Real margin = key_.is_edge() ? kEdgeMargin : kIntersectionMargin;
    return distance_ > -margin && distance_ < 1 + margin;
  }

  /// A boundary counts for the axis that it is steeper to, and so only once. The dividing slope is
  /// not quite one, where rounding would decide for every diagonal.
  [[nodiscard]] BACKLIT_HD bool is_steep(Direction direction) const {
    constexpr Real kDividingSlope = 1.0123;
    return direction.vertical() ? abs(normal_.x) > kDividingSlope * abs(normal_.y)
                                : kDividingSlope * abs(normal_.x) > abs(normal_.y);
  }

  /// For one that `lies_between`.
  template <class Sums>
  BACKLIT_HD void distance_backward(Real grad, const Sums& grad_positions) const {
    BACKLIT_DO_NOT_UNROLL
    for (int i = 0; i < 2; ++i) {
      const int part = i == 0 ? key_.a : key_.b;
      if (key_.is_edge()) {
        const Vec4<Real> slopes{1, normal_.y / normal_.x, 0, -distance_};
        frame_.point_backward(part, grad * end_weights_[i] * slopes, grad_positions);
      } else {
        const DepthPlane<Real> plane(frame_, frame_.geometry().triangles[~part], datum_);
        plane.backward(distance_, (i == 0 ? -grad : grad) / normal_.x, grad_positions);
      }
    }
  }

  /// The same for the point of an edge that now lies on the line, which is free to leave it.
  template <class Sums>
  BACKLIT_HD void crossing_backward(Real grad, const Sums& grad_positions) const {
    if (!key_.is_edge() || !is_finite(distance_)) return;
    const Vec4<Real> slopes = grad * Vec4<Real>{1, 0, 0, -distance_};
    frame_.point_backward(key_.a, end_weights_.x * slopes, grad_positions);
    frame_.point_backward(key_.b, end_weights_.y * slopes, grad_positions);
  }

 private:
  using Frame = PairFrame<Real>;

  BACKLIT_HD void locate_edge() {
    const Corners<int> ends{key_.a, key_.b, key_.b};
    if (!frame_.geometry().vertices.has(ends)) return;
    Corners<Vec4<Real>> points = frame_.points(ends);
    if (!frame_.pass_between(points)) return;
    const Vec3<Real> line = cross(Frame::flat(points.x), Frame::flat(points.y));
    const Vec2<Real> cut = Frame::cut(points.x, points.y);
    if (!(cut.y > 0)) return;  // Behind the camera.
    const Real per_w = 1 / cut.y;
    normal_ = {line.x, line.y};
    distance_ = cut.x * per_w;
    end_weights_ = per_w * Vec2<Real>{points.y.y, -points.x.y};
  }

  BACKLIT_HD void locate_intersection(Real datum) {
    datum_ = datum;
    Vec3<Real> gap{};
    BACKLIT_DO_NOT_UNROLL
    for (int i = 0; i < 2; ++i) {
      const Corners<int> vertices = frame_.geometry().triangles[~(i == 0 ? key_.a : key_.b)];
      if (!frame_.geometry().vertices.has(vertices)) return;
      gap += Real(i == 0 ? 1 : -1) * DepthPlane<Real>(frame_, vertices, datum).depth();
    }
    normal_ = {gap.x, gap.y};
    distance_ = -gap.z / gap.x;
  }

  Frame frame_;
  BoundaryKey key_;
  Real distance_ = kInfinity<Real>;
  Vec2<Real> normal_{};
  Vec2<Real> end_weights_{};  ///< Those that make (r, 0, 1) of an edge's ends.
  Real datum_ = 0;            ///< Of an intersection's depths.
};

/// The parts of the array that `find_boundaries` fills.
struct BoundaryTable {
  static constexpr int kMasks = 4;

  /// For a width that is a number, or a `Formula`.
  template <class Size>
  static Size words_per_row(const Size& width) {
    return 4 * width + kMasks * divide_up(width, EdgeMask::kPixelsPerWord);
  }

  BoundaryTable(const void* array, const Extent& extent)
      : keys(static_cast<BoundaryKey*>(const_cast<void*>(array))) {
    if (array == nullptr) return;
    edge_mask = reinterpret_cast<uint32_t*>(keys + 2 * extent.count());
    candidates = edge_mask + EdgeMask::word_count(extent);
    creases = candidates + EdgeMask::word_count(extent);
    parted = creases + EdgeMask::word_count(extent);
  }

  [[nodiscard]] BACKLIT_HD BoundaryKey& key(const Pixel& first, Direction direction) const {
    return keys[2 * first.index + direction.vertical()];
  }

  BoundaryKey* keys;  ///< Two for each pixel. Only those of boundaries and creases are touched.
  uint32_t* edge_mask = nullptr;  ///< The pairs to blend across.

  // These flag a pair at its first pixel only.
  uint32_t* candidates = nullptr;  ///< Those that had to be searched.
  uint32_t* creases = nullptr;
  uint32_t* parted = nullptr;  ///< Those that show two surfaces, in this layer or a nearer one.
};

/// The `Edges` of the native `antialias`.
template <class R>
struct Boundaries {
  using Real = R;

  struct Pair : PixelPair<Real> {
    Direction direction;  ///< From the pixel that is visited.
    const PairBoundary<Real>& boundary;
    bool limited;

    [[nodiscard]] BACKLIT_HD bool differentiable() const { return !limited; }
  };

  Picture<Real> picture;
  BoundaryTable table;

  /// A pixel with n boundaries gives at most 1 / n to each, so blends never overshoot.
  template <class Body>
  BACKLIT_HD void for_each_pair(const Pixel& pixel, uint32_t directions, const Body& body) const {
    for (; pixel.inside && directions != 0; directions &= directions - 1) {
      const Direction direction{lowest_bit(directions)};
      Pixel first = pixel;
      Pixel second = direction.from(pixel, picture.extent);
      if (!second.inside) continue;
      if (direction.sign() < 0) swap(first, second);
      const Vec2<int> edge_counts{EdgeMask::count(table.edge_mask, picture.extent, first),
                                  EdgeMask::count(table.edge_mask, picture.extent, second)};
      const Direction onwards = direction.positive();
      const PairBoundary<Real> boundary(picture, first, onwards, table.key(first, onwards));
      if (!boundary.lies_between()) continue;

      const Real share = boundary.distance() - Real(0.5);
      const Real most =
          Real(1) / static_cast<Real>(max(share > 0 ? edge_counts.y : edge_counts.x, 1));
      body(
          Pair{{first, second, clamp(share, -most, most)}, direction, boundary, abs(share) > most});
    }
  }

  template <class Sums>
  static BACKLIT_HD void share_backward(const Pair& pair, Real grad_share,
                                        const Sums& grad_positions) {
    pair.boundary.distance_backward(grad_share, grad_positions);
  }
};

}  // namespace backlit::mesh
