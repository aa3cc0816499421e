// Finds the boundaries between neighbouring pixels.
//
// Both pixels' surfaces are walked along the line between the two centres. If one leads to the
// other they are the same, and there is no boundary. Otherwise the one in front ends, which is a
// silhouette, or their depths change order, which is an intersection. The size of the triangles
// plays no part.
#pragma once

#include "mesh/antialias/boundary.h"
#include "mesh/antialias/surface_walker.h"

namespace backlit::mesh {

template <class Real>
class BoundarySearch {
 public:
  /// `near` shows a triangle, and its neighbour in `direction` something else.
  BACKLIT_HD BoundarySearch(const Picture<Real>& picture, const Link* links, const Pixel& near,
                            Direction direction)
      : near_({picture, near, direction}, links),
        far_(near_),
        datum_(picture.raster.depth(near.index)),
        hypotheses_(classify(picture.raster.triangle(near.index),
                             picture.raster.triangle(direction.from(near, picture.extent).index))) {
  }

  [[nodiscard]] BACKLIT_HD bool is_one_surface() const { return hypotheses_ == kOneSurface; }

  /// For two surfaces.
  [[nodiscard]] BACKLIT_HD bool has_hypothesis() const { return hypotheses_ != 0; }

  /// What may be the boundary, the likeliest first.
  BACKLIT_HD BoundaryKey take_hypothesis(const Topology& topology) {
    const uint32_t left = hypotheses_;
    hypotheses_ &= hypotheses_ - 1;
    if (left == kIntersection) return BoundaryKey::intersection(near_.triangle(), far_.triangle());
    if (left == kFarEnds) near_ = far_;
    return BoundaryKey::edge(
        topology.own_ends(near_.outermost_edge(-kEdgeMargin, 1 + kEdgeMargin)));
  }

 private:
  static constexpr uint32_t kNearEnds = 1;
  static constexpr uint32_t kFarEnds = 2;
  static constexpr uint32_t kIntersection = 4;
  static constexpr uint32_t kOneSurface = 8;

  BACKLIT_HD uint32_t classify(int near_triangle, int far_triangle) {
    // Walk the first pixel's surface to beyond the second's centre.
    if (!near_.start(near_triangle)) return 0;
    const WalkResult stop = near_.seek(1 + kIntersectionMargin, far_triangle);
    bool near_ends = stop == WalkResult::Ended;
    if (stop == WalkResult::Met) return kOneSurface;
    if (near_ends && near_.heading() < 0) return 0;
    if (!far_.start(far_triangle)) return near_ends ? kNearEnds : 0;

    // Bring the two to the furthest place that both reach. If there is none, the nearer end leads.
    Real r = near_ends ? near_.exit() : 1 + kIntersectionMargin;
    const WalkResult far_stop = far_.seek(r, near_triangle);
    if (far_stop == WalkResult::Met) return kOneSurface;
    const bool apart = far_stop == WalkResult::Ended && far_.heading() < 0;
    if (far_stop == WalkResult::Ended && !apart) {
      r = far_.exit();
      near_ends = false;
      near_.seek(r, -1);
    }

    const Vec3<Real> near_depth = near_.depth(datum_);
    const Vec3<Real> far_depth = far_.depth(datum_);
    if (apart) {
      const bool far_leads = value_at(far_depth, far_.exit()) < value_at(near_depth, r);
      return near_ends && !far_leads ? kNearEnds | kFarEnds : kFarEnds;
    }

    // One surface can seem to have a gap from itself: through the rounding of float32 depths and
    // positions, and where the walkers take different lines.
    const Real noise =
        Real(0x1p-22) *
            (abs(datum_) + near_.frame().reach() * (abs(near_depth.x) + abs(near_depth.y))) +
        (abs(near_depth.y) + abs(far_depth.y)) * near_.frame().separation(far_.frame());
    const Real gap = value_at(near_depth - far_depth, r);
    if (near_ends && r < 1 + kEdgeMargin && gap <= noise) return kNearEnds;
    return walk_back(near_depth, far_depth, gap > noise ? 1 : gap < -noise ? -1 : 0, noise);
  }

  /// Takes both walkers back side by side, until the gap by which the near surface lies behind
  /// loses its `sign`, or the far one ends. With no sign the two are coplanar, or the same after
  /// all, and do not intersect.
  BACKLIT_HD uint32_t walk_back(Vec3<Real> near_depth, Vec3<Real> far_depth, int sign, Real noise) {
    near_.face(-1);
    far_.face(-1);
    while (near_.triangle() != far_.triangle()) {
      const Real r = max(near_.exit(), max<Real>(far_.exit(), -kIntersectionMargin));
      const Real gap = value_at(near_depth - far_depth, r);
      if (sign * gap < 0) return kIntersection;
      if (r == -kIntersectionMargin) break;
      if (near_.exit() > far_.exit()) {
        if (!near_.advance()) break;
        near_depth = near_.depth(datum_);
      } else {
        if (!far_.advance()) return gap >= -noise ? kFarEnds : 0;
        far_depth = far_.depth(datum_);
      }
    }
    return sign == 0 || near_.triangle() == far_.triangle() ? kOneSurface : 0;
  }

  SurfaceWalker<Real> near_;
  SurfaceWalker<Real> far_;
  Real datum_;
  uint32_t hypotheses_;
};

/// Calls `pass.examine(pixel, direction, triangle, other)` if the pixel's neighbour in +x or +y
/// shows another triangle than it does.
template <class Real, class Lanes, class Pass>
BACKLIT_BODY void for_each_change_of_triangle(const Picture<Real>& picture, const Pixel& pixel,
                                              Lanes lanes, const Pass& pass) {
  struct Place {
    Vec3<int> shown;
    int x, y;
  };
  Place own{{}, pixel.x, pixel.y};
  if (pixel.inside) {
    own.shown = picture.raster.triangles(
        pixel.index, Vec3<int>{0, Direction::right().offset(pixel, picture.extent),
                               Direction::up().offset(pixel, picture.extent)});
  }
  const Vec2<bool> changes{own.shown.y != own.shown.x, own.shown.z != own.shown.x};
  lanes.share_out(changes, own, [&](const Place& at, int axis) {
    pass.examine(picture.extent.pixel(pixel.image, at.x, at.y),
                 axis == 0 ? Direction::right() : Direction::up(), at.shown.x,
                 axis == 0 ? at.shown.y : at.shown.z);
  });
}

/// The pass over the whole image, which is kept light: it flags each pair that one walk does not
/// show to be on the same surface. Inside a triangle it reads no geometry.
template <class Real>
struct FindCandidates {
  static constexpr int kRegisters = 48;

  Boundaries<Real> boundaries;
  const Link* links;

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes lanes) const {
    for_each_change_of_triangle(boundaries.picture, pixel, lanes, *this);
  }

  BACKLIT_HD void examine(const Pixel& pixel, Direction direction, int triangle, int other) const {
    SurfaceWalker<Real> walker({boundaries.picture, pixel, direction}, links);
    const bool joined = other >= 0 && walker.start(triangle) &&
                        walker.seek(1 + kIntersectionMargin, other) == WalkResult::Met;
    if (joined) return;
    EdgeMask::set(boundaries.table.candidates, boundaries.picture.extent, pixel, direction);
  }
};

/// Runs on each flagged pair, and records those that have a boundary.
///
/// Behind a layer in which two pixels show different surfaces, their layers no longer correspond.
/// That layer's boundary blends all that lies behind it, so such a pair gets no other.
template <class Real>
struct ConfirmCandidates {
  static constexpr int kRegisters = 96;
  static constexpr bool kTakesPairs = true;

  Boundaries<Real> boundaries;
  Topology topology;
  const uint32_t* parted_in_front;  ///< Null in the first layer.

  BACKLIT_HD void operator()(const Pixel& pixel, uint32_t one_direction) const {
    const auto& [picture, table] = boundaries;
    const Direction direction{lowest_bit(one_direction)};
    if (parted_in_front != nullptr &&
        EdgeMask::has(parted_in_front, picture.extent, pixel, direction)) {
      return;
    }
    const bool covered = picture.raster.triangle(pixel.index) >= 0;
    BoundarySearch<Real> search(picture, topology.links,
                                covered ? pixel : direction.from(pixel, picture.extent),
                                covered ? direction : direction.reversed());
    if (search.is_one_surface()) return;
    EdgeMask::set(table.parted, picture.extent, pixel, direction);
    while (search.has_hypothesis()) {
      const BoundaryKey key = search.take_hypothesis(topology);
      const PairBoundary<Real> boundary(picture, pixel, direction, key);
      if (!boundary.lies_between() || !boundary.is_steep(direction)) continue;
      table.key(pixel, direction) = key;
      return EdgeMask::set_pair(table.edge_mask, picture.extent, pixel, direction);
    }
  }
};

}  // namespace backlit::mesh
