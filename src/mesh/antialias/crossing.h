// Where a triangle's outline passes between the centres of two neighbouring pixels (Laine et al.
// 2020, "Modular Primitives for High-Performance Differentiable Rendering").
//
// Coordinates are (r, q), in pixels: the front pixel's centre is (0, 0) and its neighbour's (1, 0).
#pragma once

#include "mesh/pixels.h"

namespace backlit::mesh {

/// From a pixel to one of its four neighbours: +x, -x, +y or -y.
struct Direction {
  int index;

  [[nodiscard]] BACKLIT_HD bool vertical() const { return index >= 2; }
  [[nodiscard]] BACKLIT_HD int sign() const { return index % 2 == 0 ? 1 : -1; }
  [[nodiscard]] BACKLIT_HD Direction reversed() const { return {index ^ 1}; }

  [[nodiscard]] BACKLIT_HD Pixel from(const Pixel& pixel, const Extent& extent) const {
    const int x = pixel.x + (vertical() ? 0 : sign());
    const int y = pixel.y + (vertical() ? sign() : 0);
    return {pixel.index + (vertical() ? sign() * extent.width : sign()), pixel.image, x, y,
            x >= 0 && x < extent.width && y >= 0 && y < extent.height};
  }

  /// From (X, Y) to (r, q).
  template <class Real>
  [[nodiscard]] BACKLIT_HD Vec2<Real> align(const Vec2<Real>& p) const {
    return vertical() ? Vec2<Real>{sign() * p.y, p.x} : Vec2<Real>{sign() * p.x, p.y};
  }

  template <class Real>
  [[nodiscard]] BACKLIT_HD Vec2<Real> align_backward(const Vec2<Real>& g) const {
    return vertical() ? Vec2<Real>{g.y, sign() * g.x} : Vec2<Real>{sign() * g.x, g.y};
  }
};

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

  /// The front colour's excess over the neighbour's is added, times this, to the neighbour if this
  /// is positive, and otherwise to the front pixel.
  [[nodiscard]] BACKLIT_HD Real share() const { return clamp<Real>(distance, 0, 1) - Real(0.5); }

  /// The gradients of `from` and `to`. `damping` is added to the size of the denominator.
  [[nodiscard]] BACKLIT_HD Vec2<Vec2<Real>> share_backward(Real grad, Real damping) const {
    const Real rise = to.y - from.y;
    const Real per_rise = 1 / (rise + std::copysign(damping, rise));
    const Real damped = distance * rise * per_rise;
    return {grad * per_rise * Vec2<Real>{to.y, damped - to.x},
            grad * per_rise * Vec2<Real>{-from.y, from.x - damped}};
  }
};

}  // namespace backlit::mesh
