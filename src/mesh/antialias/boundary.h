// Where the surface that one pixel shows gives way to what its neighbour shows.
//
// Both surfaces are followed along the line between the two centres. If one leads to the other they
// are the same, and there is no boundary. Otherwise the one in front ends, which is a silhouette,
// or their depths change order, which is an intersection. The size of the triangles plays no part,
// and the boundary's place is a smooth function of the few vertices that define it.
#pragma once

#include "mesh/antialias/trail.h"

namespace backlit::mesh {

template <class Real>
class PairBoundary {
 public:
  /// Surfaces are followed from -kMargin to 1 + kMargin, because the pixels were given out by
  /// snapped triangles, whose intersections can lie that far from the true ones.
  static constexpr Real kMargin = 0.25;

  /// `first` shows a triangle, and its neighbour in `direction` something else.
  BACKLIT_HD PairBoundary(const Picture<Real>& picture, const int32_t* topology, const Pixel& first,
                          Direction direction)
      : near_(picture.geometry, topology, first.image, {picture.extent, first, direction}),
        far_(near_),
        datum_(picture.raster.depth(first.index)),
        vertical_(direction.vertical()) {
    search(picture.raster.triangle(first.index),
           picture.raster.triangle(direction.from(first, picture.extent).index));
  }

  [[nodiscard]] BACKLIT_HD bool found() const { return kind_ != Kind::None; }

  /// In pixels from the first centre.
  [[nodiscard]] BACKLIT_HD Real distance() const { return distance_; }

  BACKLIT_HD void distance_backward(Real grad, const Accumulator<Real>& grad_positions) const {
    if (kind_ == Kind::NearEnds) return near_.exit_backward(grad, grad_positions);
    if (kind_ == Kind::FarEnds) return far_.exit_backward(grad, grad_positions);
    const Real grad_gap = -grad / gap().x;
    near_.depth_backward(distance_, datum_, grad_gap, grad_positions);
    far_.depth_backward(distance_, datum_, -grad_gap, grad_positions);
  }

 private:
  enum class Kind : uint8_t { None, NearEnds, FarEnds, Intersection };

  /// Out of line: it is long, runs on few pixels, and has three callers.
  BACKLIT_HD_COLD void search(int near_triangle, int far_triangle) {
    // Follow the first pixel's surface to beyond the second's centre.
    if (!near_.start(near_triangle)) return;
    const TrailStop stop = near_.seek(1 + kMargin, far_triangle);
    bool near_ends = stop == TrailStop::Ended;
    if (stop == TrailStop::Met || (near_ends && near_.heading() < 0)) return;
    if (!far_.start(far_triangle)) {
      if (near_ends) accept_end(Kind::NearEnds, near_);
      return;
    }

    // Bring the two to the furthest place that both reach. If there is none, the nearer end counts.
    Real r = near_ends ? near_.exit() : 1 + kMargin;
    const TrailStop far_stop = far_.seek(r, near_triangle);
    if (far_stop == TrailStop::Met) return;
    if (far_stop == TrailStop::Ended && far_.heading() < 0) {
      if (near_ends && !(depth_of_end(far_) < depth_of_end(near_)))
        accept_end(Kind::NearEnds, near_);
      if (!found()) accept_end(Kind::FarEnds, far_);
      return;
    }
    if (far_stop == TrailStop::Ended) {
      r = far_.exit();
      near_ends = false;
      near_.seek(r, -1);
    }

    const Real last_gap = Trail<Real>::at(gap(), r);
    const Real noise = gap_noise();
    if (near_ends && r < 1 + kSnapping && last_gap <= noise) {
      return accept_end(Kind::NearEnds, near_);
    }
    walk_back(last_gap > noise ? 1 : last_gap < -noise ? -1 : 0, noise);
  }

  /// Takes both trails back side by side, until the gap loses its `sign` or the far surface ends.
  /// With no sign the two are coplanar, or the same after all, and do not intersect.
  BACKLIT_HD void walk_back(int sign, Real noise) {
    near_.face(-1);
    far_.face(-1);
    while (near_.triangle() != far_.triangle()) {
      const Real r = max(near_.exit(), max(far_.exit(), -kMargin));
      const Vec3<Real> line = gap();
      const Real here = Trail<Real>::at(line, r);
      if (sign * here < 0) return accept(Kind::Intersection, -line.z / line.x, line, kMargin);
      if (r == -kMargin) return;
      if (near_.exit() > far_.exit()) {
        if (!near_.advance()) return;
      } else if (!far_.advance()) {
        if (here >= -noise) accept_end(Kind::FarEnds, far_);
        return;
      }
    }
  }

  /// How far the near surface lies behind the far one, as the coefficients of (r, q, 1).
  [[nodiscard]] BACKLIT_HD Vec3<Real> gap() const {
    return near_.plane(datum_) - far_.plane(datum_);
  }

  /// The gap that one surface can seem to have from itself: through the rounding of float32 depths,
  /// and where the trails take different lines.
  [[nodiscard]] BACKLIT_HD Real gap_noise() const {
    const Real slopes = abs(near_.plane(datum_).y) + abs(far_.plane(datum_).y);
    return Real(0x1p-22) * max<Real>(abs(datum_), 0x1p-10) + slopes * near_.separation(far_);
  }

  [[nodiscard]] BACKLIT_HD Real depth_of_end(const Trail<Real>& trail) const {
    return Trail<Real>::at(trail.plane(datum_), trail.exit());
  }

  BACKLIT_HD void accept_end(Kind kind, Trail<Real>& trail) {
    trail.skirt(-kSnapping, 1 + kSnapping);
    accept(kind, trail.exit(), trail.edge(), kSnapping);
  }

  /// A boundary counts for the axis that it is steeper to, and so only once. The dividing slope is
  /// not quite one, where rounding would decide for every diagonal.
  BACKLIT_HD void accept(Kind kind, Real distance, const Vec3<Real>& line, Real margin) {
    constexpr Real kDividingSlope = 1.0123;
    const bool steep = vertical_ ? abs(line.x) > kDividingSlope * abs(line.y)
                                 : kDividingSlope * abs(line.x) > abs(line.y);
    if (!(steep && distance > -margin && distance < 1 + margin)) return;
    kind_ = kind;
    distance_ = distance;
  }

  /// How far snapping, and a trail's own line, can move a steep edge.
  static constexpr Real kSnapping = 0.125;

  Trail<Real> near_;  ///< On the first pixel's surface.
  Trail<Real> far_;
  Real datum_;
  bool vertical_;
  Kind kind_ = Kind::None;
  Real distance_ = 0;
};

/// The `Edges` of the native `antialias`.
template <class R>
struct Boundaries {
  using Real = R;

  struct Pair : PixelPair<Real> {
    const PairBoundary<Real>& boundary;
    bool limited;

    [[nodiscard]] BACKLIT_HD bool movable() const { return !limited; }
  };

  Picture<Real> picture;
  const int32_t* topology;
  const uint32_t* marks;

  /// Calls `body(first, direction, boundary)`. Either pixel of a pair finds it the same way round.
  template <class Body>
  BACKLIT_HD void for_each_boundary(const Pixel& pixel, uint32_t directions,
                                    const Body& body) const {
    for (; pixel.inside && directions != 0; directions &= directions - 1) {
      const Direction direction{lowest_bit(directions)};
      const Pixel neighbour = direction.from(pixel, picture.extent);
      if (!neighbour.inside) continue;
      const bool leads = direction.sign() > 0 ? picture.raster.triangle(pixel.index) >= 0
                                              : picture.raster.triangle(neighbour.index) < 0;
      const Pixel first = leads ? pixel : neighbour;
      const Direction onwards = leads ? direction : direction.reversed();
      const PairBoundary<Real> boundary(picture, topology, first, onwards);
      if (boundary.found()) body(first, onwards, boundary);
    }
  }

  /// A pixel with n boundaries gives at most 1 / n to each, so blends never overshoot.
  template <class Body>
  BACKLIT_HD void for_each_pair(const Pixel& pixel, uint32_t directions, const Body& body) const {
    for_each_boundary(
        pixel, directions,
        [&](const Pixel& first, Direction direction, const PairBoundary<Real>& boundary) {
          const Pixel second = direction.from(first, picture.extent);
          const Real share = boundary.distance() - Real(0.5);
          const int takers = Marks::count(marks, picture.extent, share > 0 ? second : first);
          const Real most = Real(1) / static_cast<Real>(max(takers, 1));
          body(Pair{{first, second, clamp(share, -most, most)}, boundary, abs(share) > most});
        });
  }

  static BACKLIT_HD void move(const Pair& pair, Real grad_share,
                              const Accumulator<Real>& grad_positions) {
    pair.boundary.distance_backward(grad_share, grad_positions);
  }
};

/// The pass over the whole image, which is kept light: it marks, at the earlier pixel, each pair
/// that one short trail does not show to be on the same surface. Inside a triangle it reads no
/// geometry.
template <class Real>
struct FindSuspects {
  static constexpr int kRegisters = 56;

  Picture<Real> picture;
  const int32_t* topology;
  uint32_t* suspects;

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes /*lanes*/) const {
    if (!pixel.inside) return;
    const int triangle = picture.raster.triangle(pixel.index);
    BACKLIT_DO_NOT_UNROLL
    for (int d = 0; d < 4; d += 2) {
      const Direction direction{d};
      const Pixel neighbour = direction.from(pixel, picture.extent);
      const int other = neighbour.inside ? picture.raster.triangle(neighbour.index) : triangle;
      if (other == triangle) continue;
      Trail<Real> trail(picture.geometry, topology, pixel.image,
                        {picture.extent, pixel, direction});
      const bool joined = other >= 0 && trail.start(triangle) &&
                          trail.seek(1 + PairBoundary<Real>::kMargin, other) == TrailStop::Met;
      if (!joined) Marks::set(suspects, picture.extent, pixel, direction);
    }
  }
};

/// Runs on the suspects, and marks both pixels of those pairs that have a boundary.
template <class Real>
struct ConfirmSuspects {
  Boundaries<Real> boundaries;
  uint32_t* marks;

  BACKLIT_HD void operator()(const Pixel& pixel, uint32_t directions) const {
    boundaries.for_each_boundary(
        pixel, directions, [&](const Pixel& first, Direction direction, const PairBoundary<Real>&) {
          Marks::set_pair(marks, boundaries.picture.extent, first, direction);
        });
  }
};

}  // namespace backlit::mesh
