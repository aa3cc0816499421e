// Perspective-correct barycentrics, depth and their pixel derivatives, from a triangle's original
// vertices (Olano and Greer 1997).
//
// With p_k = (x, y, w) of vertex k and e = (xi, eta, 1) the pixel, vertex k weighs
// a_k = e . (p_k+1 x p_k+2). That cancels badly for small triangles far from the image's centre, so
// the vertices are first sheared to put the pixel at (0, 0, 1). Each cross product then holds
// (da_k/dxi, da_k/deta, a_k), to full precision.
#pragma once

#include "mesh/pixels.h"

namespace backlit::mesh {

/// What a triangle leaves at a pixel, or the gradient of that.
template <class Real>
struct Surface {
  Vec2<Real> barycentrics;
  Real depth;
  Vec4<Real> derivatives;
};

template <class Real>
BACKLIT_HD bool is_zero(const Surface<Real>& surface) {
  return is_zero(surface.barycentrics) && surface.depth == 0 && is_zero(surface.derivatives);
}

/// The pixels' centres in normalised device coordinates.
template <class Real>
struct PixelGrid {
  explicit PixelGrid(const Extent& extent)
      : size{static_cast<Real>(extent.width), static_cast<Real>(extent.height)},
        half_pixel{1 / size.x, 1 / size.y} {}

  /// The centre is `rounded + residue`. Without the residue it could be off by 1e-4 pixel.
  struct Centre {
    Vec2<Real> rounded;
    Vec2<Real> residue;
  };

  [[nodiscard]] BACKLIT_HD Centre centre(const Pixel& pixel) const {
    const Vec2<Real> half_pixels = cast<Real>(Vec2<int>{2 * pixel.x + 1, 2 * pixel.y + 1}) - size;
    const Vec2<Real> rounded = half_pixels * half_pixel;
    const Vec2<Real> left{std::fma(-rounded.x, size.x, half_pixels.x),
                          std::fma(-rounded.y, size.y, half_pixels.y)};
    return {rounded, left * half_pixel};
  }

  Vec2<Real> size;
  Vec2<Real> half_pixel;
};

template <class Real>
class TriangleAtPixel {
 public:
  BACKLIT_HD TriangleAtPixel(const Corners<Vec4<Real>>& corners, const PixelGrid<Real>& grid,
                             const Pixel& pixel)
      : pixel_size_(Real(2) * grid.half_pixel) {
    // Clip space has no scale of its own; choosing one keeps the products below in range.
    scale_ = normalising_scale(max(max(abs(corners.x.w), abs(corners.y.w)), abs(corners.z.w)));
    const auto [rounded, residue] = grid.centre(pixel);
    centre_ = rounded;
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) {
      const Vec4<Real> p = scale_ * corners[k];
      points_[k] = {std::fma(-rounded.x, p.w, p.x) - residue.x * p.w,
                    std::fma(-rounded.y, p.w, p.y) - residue.y * p.w, p.w};
      z_[k] = p.z;
    }
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) planes_[k] = cross(points_[(k + 1) % 3], points_[(k + 2) % 3]);
    total_ = planes_.x + planes_.y + planes_.z;
  }

  /// Snapping can leave a pixel just outside its triangle, or give pixels to one that has no area.
  /// The values are therefore limited, and always finite.
  [[nodiscard]] BACKLIT_HD Surface<Real> surface() const {
    const Real per_total = safe_reciprocal(total_.z);
    const Vec2<Real> barycentrics = limit(per_total * Vec2<Real>{planes_.x.z, planes_.y.z});
    const Vec4<Real> slopes = derivatives(barycentrics, per_total);
    return {barycentrics, clamp<Real>(dot(weights(), z_) * safe_reciprocal(weighted_w()), -1, 1),
            is_finite(dot(slopes, slopes)) ? slopes : Vec4<Real>{}};
  }

  /// The gradient of the corners. `damped` ignores the limits and divides by S + 1e-6 sign(S), for
  /// S the sum of the weights.
  [[nodiscard]] BACKLIT_HD Corners<Vec4<Real>> surface_backward(const Surface<Real>& grad,
                                                                bool damped) const {
    const Real damping = damped ? std::copysign(Real(1e-6) * scale_ * scale_, total_.z) : 0;
    const Real per_total = safe_reciprocal(total_.z + damping);
    const Vec2<Real> unlimited = per_total * Vec2<Real>{planes_.x.z, planes_.y.z};
    const bool limited = !damped && !is_speck(unlimited);
    const Vec2<Real> uv = limited ? limit(unlimited) : unlimited;

    // From the derivatives to the planes' slopes, and to u and v.
    const Vec2<Real> grad_du =
        per_total * pixel_size_ * Vec2<Real>{grad.derivatives.x, grad.derivatives.y};
    const Vec2<Real> grad_dv =
        per_total * pixel_size_ * Vec2<Real>{grad.derivatives.z, grad.derivatives.w};
    const Vec2<Real> total_slope{total_.x, total_.y};
    Vec2<Real> grad_uv =
        grad.barycentrics - Vec2<Real>{dot(grad_du, total_slope), dot(grad_dv, total_slope)};
    if (limited) grad_uv = limit_backward(unlimited, grad_uv);

    // From u and v to the weights.
    const Vec2<Real> grad_slope = -(uv.x * grad_du + uv.y * grad_dv);
    const Vec3<Real> grad_total{
        grad_slope.x, grad_slope.y,
        -per_total * (dot(grad.derivatives, derivatives(uv, per_total)) + dot(grad_uv, unlimited))};
    Corners<Vec3<Real>> grad_planes{
        grad_total + Vec3<Real>{grad_du.x, grad_du.y, per_total * grad_uv.x},
        grad_total + Vec3<Real>{grad_dv.x, grad_dv.y, per_total * grad_uv.y}, grad_total};

    // From depth to the weights, z and w.
    Corners<Real> grad_z{};
    Corners<Real> grad_w{};
    if (grad.depth != 0) {
      const Real per_w = safe_reciprocal(weighted_w());
      const Real depth = dot(weights(), z_) * per_w;
      const Real grad_sum = abs(depth) <= 1 ? grad.depth * per_w : 0;
      BACKLIT_UNROLL
      for (int k = 0; k < 3; ++k) grad_planes[k].z += grad_sum * (z_[k] - depth * points_[k].z);
      grad_z = grad_sum * weights();
      grad_w = -depth * grad_z;
    }

    // From the planes to the sheared points, and back through the shear.
    Corners<Vec4<Real>> grad_corners;
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) {
      const int next = (k + 1) % 3;
      const int last = (k + 2) % 3;
      const Vec3<Real> g =
          cross(points_[next], grad_planes[last]) + cross(grad_planes[next], points_[last]);
      grad_corners[k] = scale_ * Vec4<Real>{g.x, g.y, grad_z[k],
                                            g.z + grad_w[k] - centre_.x * g.x - centre_.y * g.y};
    }
    return grad_corners;
  }

 private:
  /// Zero for a divisor so near zero that it is only rounding; its square must not overflow either.
  static BACKLIT_HD Real safe_reciprocal(Real x) {
    return abs(x) > Real(sizeof(Real) == 4 ? 1e-18 : 1e-150) ? reciprocal(x) : 0;
  }

  static BACKLIT_HD Vec2<Real> limit(const Vec2<Real>& uv) {
    const Vec2<Real> each{clamp<Real>(uv.x, 0, 1), clamp<Real>(uv.y, 0, 1)};
    const Real sum = each.x + each.y;
    if (sum <= 1) return each;
    const Real u = min<Real>(each.x * reciprocal(sum), 1);
    return {u, 1 - u};
  }

  static BACKLIT_HD Vec2<Real> limit_backward(const Vec2<Real>& uv, Vec2<Real> grad) {
    const Vec2<Real> each{clamp<Real>(uv.x, 0, 1), clamp<Real>(uv.y, 0, 1)};
    const Real sum = each.x + each.y;
    if (sum > 1) grad = (grad.x - grad.y) * reciprocal(sum * sum) * Vec2<Real>{each.y, -each.x};
    return {each.x == uv.x ? grad.x : 0, each.y == uv.y ? grad.y : 0};
  }

  /// Whether the whole triangle is within a pixel of the centre, and not seen edge-on. So many
  /// centres fall outside such triangles that gradients would come out too small if the limits
  /// stopped them.
  [[nodiscard]] BACKLIT_HD bool is_speck(const Vec2<Real>& uv) const {
    bool speck = max(abs(uv.x), abs(uv.y)) < 4;
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) {
      const Vec3<Real> p = points_[k];
      speck &= (abs(p.x) < pixel_size_.x * p.z) & (abs(p.y) < pixel_size_.y * p.z);
    }
    return speck;
  }

  [[nodiscard]] BACKLIT_HD Corners<Real> weights() const {
    return {planes_.x.z, planes_.y.z, planes_.z.z};
  }

  [[nodiscard]] BACKLIT_HD Real weighted_w() const {
    return dot(weights(), Corners<Real>{points_.x.z, points_.y.z, points_.z.z});
  }

  [[nodiscard]] BACKLIT_HD Vec4<Real> derivatives(const Vec2<Real>& uv, Real per_total) const {
    const Vec2<Real> step = per_total * pixel_size_;
    return {step.x * (planes_.x.x - uv.x * total_.x), step.y * (planes_.x.y - uv.x * total_.y),
            step.x * (planes_.y.x - uv.y * total_.x), step.y * (planes_.y.y - uv.y * total_.y)};
  }

  Vec2<Real> pixel_size_;
  Vec2<Real> centre_;
  Real scale_;
  Corners<Vec3<Real>> points_;  ///< Sheared (x, y, w).
  Corners<Real> z_;
  Corners<Vec3<Real>> planes_;
  Vec3<Real> total_;
};

}  // namespace backlit::mesh
