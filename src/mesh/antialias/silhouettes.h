// The edges that the drop-in for nvdiffrast blends across (Laine et al. 2020): the silhouette edges
// of the very triangle that the nearer of two pixels shows.
//
// Coordinates are (r, q), in pixels: the front pixel's centre is (0, 0) and its neighbour's (1, 0).
#pragma once

#include "mesh/antialias/blend.h"

namespace backlit::mesh {

/// Projects to pixels, measured from one pixel's centre.
template <class Real>
class Projection {
 public:
  BACKLIT_HD Projection(const Extent& extent, const Pixel& pixel)
      : half_size_(Real(0.5) * cast<Real>(Vec2<int>{extent.width, extent.height})),
        offset_(half_size_ - cast<Real>(Vec2<int>{pixel.x, pixel.y}) - Vec2<Real>{0.5, 0.5}) {}

  BACKLIT_HD Vec2<Real> operator()(const Vec4<Real>& p) const {
    return place({p.x / p.w, p.y / p.w});
  }

  BACKLIT_HD Corners<Vec2<Real>> operator()(const Corners<Vec4<Real>>& corners) const {
    return {(*this)(corners.x), (*this)(corners.y), (*this)(corners.z)};
  }

  /// Quicker, for tests whose ties do not matter.
  [[nodiscard]] BACKLIT_HD Vec2<Real> roughly(const Vec4<Real>& p) const {
    return place(reciprocal(p.w) * Vec2<Real>{p.x, p.y});
  }

  [[nodiscard]] BACKLIT_HD Vec4<Real> backward(const Vec4<Real>& p, const Vec2<Real>& grad) const {
    const Real per_w = 1 / p.w;
    const Vec2<Real> g = per_w * half_size_ * grad;
    return {g.x, g.y, 0, -per_w * (g.x * p.x + g.y * p.y)};
  }

 private:
  [[nodiscard]] BACKLIT_HD Vec2<Real> place(const Vec2<Real>& ndc) const {
    return {std::fma(ndc.x, half_size_.x, offset_.x), std::fma(ndc.y, half_size_.y, offset_.y)};
  }

  Vec2<Real> half_size_;
  Vec2<Real> offset_;
};

template <class Real>
struct Crossing {
  int edge;  ///< The one opposite this vertex; -1 if none counts.
  Vec2<Real> from;
  Vec2<Real> to;
  Real distance;  ///< r where the edge meets q = 0.

  /// Of the edges that meet the line through the two centres, the one that does so furthest on. It
  /// counts if it is steep, which leaves shallow ones to the other axis, and if it passes between
  /// the centres, give or take the rasterizer's snapping.
  static BACKLIT_HD Crossing find(const Corners<Vec2<Real>>& projected, Direction direction) {
    Crossing best{.edge = -1, .distance = -kInfinity<Real>};
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) {
      const Vec2<Real> from = direction.align(projected[(k + 1) % 3]);
      const Vec2<Real> to = direction.align(projected[(k + 2) % 3]);
      if ((from.y >= 0) == (to.y >= 0)) continue;
      const Real distance =
          (rounded_product(from.x, to.y) - rounded_product(to.x, from.y)) / (to.y - from.y);
      if (distance > best.distance) best = {k, from, to, distance};
    }
    const Vec2<Real> along = best.to - best.from;
    const bool between = best.distance > Real(-1) / 16 && best.distance < Real(17) / 16;
    if (!between || abs(along.y) < abs(along.x)) best.edge = -1;
    return best;
  }

  [[nodiscard]] BACKLIT_HD Real share() const { return clamp<Real>(distance, 0, 1) - Real(0.5); }

  /// The gradients of `from` and `to`. They are damped for short edges.
  [[nodiscard]] BACKLIT_HD Vec2<Vec2<Real>> share_backward(Real grad) const {
    const Real rise = to.y - from.y;
    const Real per_rise = 1 / (rise + std::copysign(Real(1e-3), rise));
    const Real damped = distance * rise * per_rise;
    return {grad * per_rise * Vec2<Real>{to.y, damped - to.x},
            grad * per_rise * Vec2<Real>{-from.y, from.x - damped}};
  }
};

/// What a pixel and its neighbour show.
template <class Real>
struct Neighbours {
  BACKLIT_HD Neighbours(const Picture<Real>& picture, const Pixel& pixel, Direction direction) {
    const int offset = direction.offset(pixel, picture.extent);
    const Real depth = picture.raster.depth(pixel.index);
    const Real other_depth = picture.raster.depth(pixel.index + offset);
    const auto [own, other] = picture.raster.triangles(pixel.index, Vec2<int>{0, offset});
    const bool nearer = direction.sign() > 0 ? depth < other_depth : !(other_depth < depth);
    in_front = own < 0 || other < 0 ? own >= 0 : nearer;
    front_triangle = own == other ? -1 : in_front ? own : other;
  }

  /// Whether the pixel is covered and not deeper. A tie goes to the later of the two.
  bool in_front;
  int front_triangle;  ///< -1 if they show the same.
};

/// A copy of an image, shared out among its pixels four numbers at a time.
template <class Real>
struct ImageCopy {
  int64_t count;
  const Real* from;
  Real* to;

  [[nodiscard]] BACKLIT_HD Vec4<Real> begin(int64_t pixel) const {
    return pixel < count >> 2 ? load_row<4>(from, pixel) : Vec4<Real>{};
  }

  BACKLIT_HD void finish(const Vec4<Real>& begun, int64_t pixel, int64_t pixels) const {
    if (pixel < count >> 2) store_row(to, pixel, begun);
    BACKLIT_DO_NOT_UNROLL
    for (int64_t row = pixel + pixels; row < count >> 2; row += pixels) {
      store_row(to, row, load_row<4>(from, row));
    }
    BACKLIT_DO_NOT_UNROLL
    for (int64_t i = (count & ~int64_t{3}) + pixel; i < count; i += pixels) to[i] = from[i];
  }
};

/// Each pixel looks at its own triangle, once for all four neighbours. That is mostly waiting for
/// memory, so the colours that are to be blended are copied meanwhile.
template <class Real>
struct FindSilhouettes {
  static constexpr int kRegisters = 40;
  static constexpr bool kRunsBackwards = true;

  Picture<Real> picture;
  const int32_t* opposite_vertices;
  uint32_t* edge_mask;
  bool neighbours_first;  ///< Whether it pays to read their triangles before the mesh.
  ImageCopy<Real> copy;

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes /*lanes*/) const {
    const auto& [geometry, raster, extent] = picture;
    if (!pixel.inside) return;
    const Vec4<Real> colors = copy.begin(pixel.index);
    const int triangle = raster.triangle(pixel.index);
    copy.finish(colors, pixel.index, extent.count());
    if (!in_range(triangle, geometry.triangles.count)) return;
    if (neighbours_first && is_interior(pixel, triangle)) return;

    const Corners<int> vertices = geometry.triangles[triangle];
    const Corners<int> opposite = load_row<3>(opposite_vertices, triangle);
    if (!geometry.vertices.has(vertices)) return;
    const Projection<Real> project(extent, pixel);
    const uint32_t silhouettes = silhouette_edges(pixel.image, vertices, opposite, project);
    if (silhouettes == 0) return;

    BACKLIT_DO_NOT_UNROLL
    for (int d = 0; d < 4; ++d) {
      const Direction direction{d};
      const Neighbours<Real> seen(picture, pixel, direction);
      if (!seen.in_front || seen.front_triangle < 0) continue;
      // Few pixels get this far, so the corners are read again rather than kept in registers.
      const Corners<Vec4<Real>> corners =
          geometry.corners(pixel.image, geometry.triangles[triangle]);
      const int edge = Crossing<Real>::find(project(corners), direction).edge;
      if (edge < 0 || (silhouettes >> edge & 1) == 0) continue;
      EdgeMask::set_pair(edge_mask, extent, pixel, direction);
    }
  }

  [[nodiscard]] BACKLIT_HD bool is_interior(const Pixel& pixel, int triangle) const {
    Vec4<int> offsets;
    BACKLIT_UNROLL
    for (int d = 0; d < 4; ++d) offsets[d] = Direction{d}.offset(pixel, picture.extent);
    const Vec4<int> others = picture.raster.triangles(pixel.index, offsets);
    return (others.x == triangle) & (others.y == triangle) & (others.z == triangle) &
           (others.w == triangle);
  }

  /// A bit for each edge that has no triangle across it, or one that folds back on this one's side.
  [[nodiscard]] BACKLIT_HD uint32_t silhouette_edges(int image, const Corners<int>& vertices,
                                                     const Corners<int>& opposite,
                                                     const Projection<Real>& project) const {
    uint32_t bits = 0;
    Corners<Vec2<Real>> p;
    Corners<Vec2<Real>> across;
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) {
      const bool exists = in_range(opposite[k], picture.geometry.vertices.count);
      if (!exists) bits |= 1U << k;
      p[k] = project.roughly(picture.geometry.position(image, vertices[k]));
      across[k] =
          project.roughly(picture.geometry.position(image, exists ? opposite[k] : vertices[k]));
    }
    const bool positive = cross(p.y - p.x, p.z - p.x) > 0;
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) {
      const Vec2<Real> from = p[(k + 1) % 3];
      const Real side = cross(p[(k + 2) % 3] - from, across[k] - from);
      if (!(positive ? side < 0 : side > 0)) bits |= 1U << k;
    }
    return bits;
  }
};

template <class R>
struct Silhouettes {
  using Real = R;

  /// Its first pixel is the front one.
  struct Pair : PixelPair<Real> {
    Direction direction;
    Corners<int> vertices;
    Crossing<Real> crossing;

    /// Half of the edges that lie exactly on a pixel's border are not.
    [[nodiscard]] BACKLIT_HD bool differentiable() const {
      return crossing.distance > 0 && crossing.distance < 1 &&
             !(this->share == 0 && direction.sign() > 0);
    }
  };

  Picture<Real> picture;
  Real position_gradient_scale = 1;

  template <class Body>
  BACKLIT_HD void for_each_pair(const Pixel& pixel, uint32_t directions, const Body& body) const {
    const auto& [geometry, raster, extent] = picture;
    for (; pixel.inside && directions != 0; directions &= directions - 1) {
      const Direction direction{lowest_bit(directions)};
      const Neighbours<Real> seen(picture, pixel, direction);
      Pair pair{{pixel, direction.from(pixel, extent)}, direction};
      if (!seen.in_front) pair = {{pair.second, pixel}, direction.reversed()};
      pair.vertices = geometry.triangles[seen.front_triangle];
      if (!geometry.vertices.has(pair.vertices)) continue;
      const Projection<Real> project(extent, pair.first);
      pair.crossing = Crossing<Real>::find(project(geometry.corners(pixel.image, pair.vertices)),
                                           pair.direction);
      pair.share = pair.crossing.share();
      if (pair.crossing.edge >= 0) body(pair);
    }
  }

  template <class Sums>
  BACKLIT_HD void share_backward(const Pair& pair, Real grad_share,
                                 const Sums& grad_positions) const {
    const auto grad_ends = pair.crossing.share_backward(position_gradient_scale * grad_share);
    const Projection<Real> project(picture.extent, pair.first);
    BACKLIT_UNROLL
    for (int end = 0; end < 2; ++end) {
      const int vertex = pair.vertices[(pair.crossing.edge + 1 + end) % 3];
      grad_positions.add_row(picture.geometry.vertices.row(pair.first.image, vertex),
                             project.backward(picture.geometry.position(pair.first.image, vertex),
                                              pair.direction.align_backward(grad_ends[end])));
    }
  }
};

}  // namespace backlit::mesh
