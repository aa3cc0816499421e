// From a covariance in the world to a footprint on the screen, through the linear map M = J W from
// offsets in the world to offsets in pixels (Zwicker et al. 2001, "EWA Volume Splatting").
//
// The adjoints work in the footprint's whitened coordinates, in which a needle is as well
// conditioned as a ball.
#pragma once

#include "core/quaternion.h"
#include "gaussians/splat.h"

namespace backlit::gaussians {

/// By rows.
template <class Real>
using Mat2x3 = Vec2<Vec3<Real>>;

/// `matrix` applied to both rows.
template <class Real>
BACKLIT_HD Mat2x3<Real> map_rows(const Mat3<Real>& matrix, const Mat2x3<Real>& rows) {
  return {matrix * rows.x, matrix * rows.y};
}

template <class Real>
struct Symmetric2 {
  Real xx, xy, yy;

  BACKLIT_HD Mat2x3<Real> operator*(const Mat2x3<Real>& m) const {
    return {xx * m.x + xy * m.y, xy * m.x + yy * m.y};
  }
};

template <class Real>
struct ScreenCovariance : Symmetric2<Real> {
  Real determinant;
};

/// A covariance R diag(s²) Rᵀ.
template <class Real>
struct ScaledAxes {
  Vec3<Real> scales;
  Rotation<Real> rotation;

  [[nodiscard]] BACKLIT_HD bool is_valid() const { return rotation.is_valid(); }

  [[nodiscard]] BACKLIT_HD ScreenCovariance<Real> project(const Mat2x3<Real>& m) const {
    const auto [along_x, along_y] = map_rows(rotation.axes(), m);
    const Vec3<Real> x = scales * along_x;
    const Vec3<Real> y = scales * along_y;
    const Vec3<Real> area = cross(x, y);  // Unlike xx yy - xy², this does not cancel.
    return {{dot(x, x), dot(x, y), dot(y, y)}, dot(area, area)};
  }

  /// Adds to the gradients of the scales and of the rotation's torque, and returns that of `m`.
  BACKLIT_HD Mat2x3<Real> project_backward(const Mat2x3<Real>& m, const Symmetric2<Real>& grad,
                                           Vec3<Real>& grad_scales, Vec3<Real>& torque) const {
    const Mat3<Real> axes = rotation.axes();
    const Mat2x3<Real> along = map_rows(axes, m);
    const Mat2x3<Real> half = grad * Mat2x3<Real>{scales * along.x, scales * along.y};
    grad_scales += 2 * (half.x * along.x + half.y * along.y);
    const Mat2x3<Real> grad_along{2 * scales * half.x, 2 * scales * half.y};
    torque += cross(grad_along.x, along.x) + cross(grad_along.y, along.y);
    return map_rows(axes.transposed(), grad_along);
  }
};

/// A covariance as it is given.
template <class Real>
struct Covariance {
  Mat3<Real> matrix;

  static BACKLIT_HD Covariance of_upper_triangle(const Real* m) {
    return {{{m[0], m[1], m[2]}, {m[1], m[4], m[5]}, {m[2], m[5], m[8]}}};
  }

  [[nodiscard]] BACKLIT_HD ScreenCovariance<Real> project(const Mat2x3<Real>& m) const {
    const Mat2x3<Real> spread = map_rows(matrix, m);
    const Symmetric2<Real> s{dot(m.x, spread.x), dot(m.x, spread.y), dot(m.y, spread.y)};
    return {s, s.xx * s.yy - s.xy * s.xy};
  }

  /// Adds to the gradient of the upper triangle, which is by rows, and returns that of `m`.
  BACKLIT_HD Mat2x3<Real> project_backward(const Mat2x3<Real>& m, const Symmetric2<Real>& grad,
                                           Vec<Real, 9>& grad_matrix) const {
    const Mat2x3<Real> half = grad * m;
    BACKLIT_UNROLL
    for (int k = 0; k < 9; ++k) {
      const int i = k / 3;
      const int j = k % 3;
      if (i <= j) grad_matrix[k] += (i < j ? 2 : 1) * (m.x[i] * half.x[j] + m.y[i] * half.y[j]);
    }
    return map_rows(matrix, Mat2x3<Real>{2 * half.x, 2 * half.y});
  }
};

/// The low-pass filter that keeps a splat from falling between pixels.
template <class Real>
struct ScreenFilter {
  Real blur;
  bool antialiased;
  Real min_compensation;
};

template <class Real>
class FilteredSplat {
 public:
  BACKLIT_HD FilteredSplat(const ScreenCovariance<Real>& sharp, Real opacity,
                           const ScreenFilter<Real>& filter)
      : filter_(filter), variances_{sharp.xx + filter.blur, sharp.yy + filter.blur} {
    const Real determinant = sharp.determinant + filter.blur * (sharp.xx + variances_.y);
    if (filter.antialiased) {
      compensation_ = sqrt(max(sharp.determinant / determinant, Real(0)));
    }
    footprint_ = {sqrt(variances_.y / determinant), sharp.xy / variances_.y, 1 / sqrt(variances_.y),
                  opacity * opacity_factor()};
  }

  /// It is not finite unless the covariance is finite and positive definite.
  [[nodiscard]] BACKLIT_HD const Footprint<Real>& footprint() const { return footprint_; }
  [[nodiscard]] BACKLIT_HD const Vec2<Real>& variances() const { return variances_; }

  /// The greater eigenvalue, with Inria's floor under the discriminant.
  [[nodiscard]] BACKLIT_HD Real greatest_variance() const {
    const auto [xx, yy] = variances_;
    const Vec2<Real> spread{(xx - yy) / 2, footprint_.slope * yy};
    return (xx + yy) / 2 + sqrt(max(dot(spread, spread), Real(0.1)));
  }

  [[nodiscard]] BACKLIT_HD Real opacity_factor() const {
    return max(compensation_, filter_.min_compensation);
  }

  /// The inverse covariance as (xx, xy, yy).
  [[nodiscard]] BACKLIT_HD Vec3<Real> conic() const {
    const auto [a, slope, c, opacity] = footprint_;
    return {a * a, -a * a * slope, a * a * slope * slope + c * c};
  }

  [[nodiscard]] BACKLIT_HD Vec4<Real> conic_backward(const Vec3<Real>& grad) const {
    const auto [a, slope, c, opacity] = footprint_;
    return {2 * a * (grad.x + slope * (slope * grad.z - grad.y)),
            a * a * (2 * slope * grad.z - grad.y), 2 * c * grad.z, 0};
  }

  /// `m` followed by the map from pixels to whitened coordinates.
  [[nodiscard]] BACKLIT_HD Mat2x3<Real> whiten(const Mat2x3<Real>& m) const {
    return {footprint_.a * (m.x - footprint_.slope * m.y), footprint_.c * m.y};
  }

  [[nodiscard]] BACKLIT_HD Mat2x3<Real> whiten_backward(const Mat2x3<Real>& grad) const {
    const Vec3<Real> x = footprint_.a * grad.x;
    return {x, footprint_.c * grad.y - footprint_.slope * x};
  }

  /// From the footprint's gradient, that of the sharp covariance in whitened coordinates.
  [[nodiscard]] BACKLIT_HD Symmetric2<Real> backward(const Vec4<Real>& grad) const {
    const auto [a, slope, c, opacity] = footprint_;
    Symmetric2<Real> result{Real(-0.5) * a * grad.x, Real(0.5) * c / a * grad.y,
                            Real(-0.5) * c * grad.z};
    if (filter_.antialiased && compensation_ > filter_.min_compensation) {
      // The compensation's logarithm has the gradient ½ (Σ⁻¹ - Σ'⁻¹), for the covariances before
      // and after the filter. Whitened, the difference has this form, in which nothing cancels.
      const Real weight =
          Real(0.5) * opacity * grad.w * filter_.blur / (compensation_ * compensation_);
      const Real shift = filter_.blur * (a * c) * (a * c);
      result.xx += weight * (a * a * (1 + slope * slope) - shift);
      result.xy -= weight * a * slope * c;
      result.yy += weight * (c * c - shift);
    }
    return result;
  }

 private:
  ScreenFilter<Real> filter_;
  Vec2<Real> variances_;
  Real compensation_ = 1;
  Footprint<Real> footprint_;
};

}  // namespace backlit::gaussians
