// OpenCV's distortion polynomials, which take an ideal image point to the one on the sensor. Both
// are in focal lengths from the principal point.
//
// Newton's method undoes the distortion, and the implicit function theorem gives its gradient.
#pragma once

#include "backlit/camera.h"
#include "core/dual.h"

namespace backlit::camera {

inline constexpr int kMaxLensCoefficients = 8;

template <class Real>
using LensCoefficients = Vec<Real, kMaxLensCoefficients>;

/// The distortion at one ideal point.
template <class Number>
struct Distorted {
  Vec2<Number> sensor;
  Number radial, inverse_denominator;
  Number xx, xy, yy;  ///< The Jacobian, which is symmetric.

  [[nodiscard]] BACKLIT_HD Number determinant() const { return xx * yy - xy * xy; }

  /// Beyond a fold the image runs backwards, and is no longer what the lens shows.
  [[nodiscard]] BACKLIT_HD bool is_upright() const { return determinant() > 0 && radial > 0; }

  /// The inverse of the Jacobian, times `v`.
  [[nodiscard]] BACKLIT_HD Vec2<Number> solve(const Vec2<Number>& v) const {
    return (1 / determinant()) * Vec2<Number>{yy * v.x - xy * v.y, xx * v.y - xy * v.x};
  }
};

/// `Number`, in its functions, is a Real or a Dual.
template <class Real>
class Distortion {
 public:
  BACKLIT_HD Distortion(Lens lens, const LensCoefficients<Real>& c)
      : is_fisheye_(lens == Lens::Fisheye) {
    if (is_fisheye_) {
      numerator_ = {c[0], c[1], c[2], c[3]};
    } else {
      numerator_ = {c[0], c[1], c[4], 0};
      denominator_ = {c[5], c[6], c[7]};
      tangential_ = {c[2], c[3]};
    }
  }

  template <class Number>
  [[nodiscard]] BACKLIT_HD Distorted<Number> distort(const Vec2<Number>& ideal) const {
    const auto [x, y] = ideal;
    const auto [p1, p2] = tangential_;
    const Number r2 = x * x + y * y;
    const auto [above, above_slope] = series(numerator_, r2);
    const auto [below, below_slope] = series(denominator_, r2);
    const Number inverse = 1 / below;
    const Number radial = above * inverse;
    const Number slope = 2 * inverse * (above_slope - radial * below_slope);
    return {{x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
             y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)},
            radial,
            inverse,
            radial + slope * x * x + 2 * p1 * y + 6 * p2 * x,
            slope * x * y + 2 * p1 * x + 2 * p2 * y,
            radial + slope * y * y + 6 * p1 * y + 2 * p2 * x};
  }

  /// The gradient of the coefficients, given that of the point on the sensor.
  template <class Number>
  [[nodiscard]] BACKLIT_HD LensCoefficients<Number> distort_backward(
      const Vec2<Number>& ideal, const Distorted<Number>& at, const Vec2<Number>& grad) const {
    const auto [x, y] = ideal;
    const Number r2 = x * x + y * y;
    const Number k1 = dot(grad, ideal) * r2 * at.inverse_denominator;
    if (is_fisheye_) return {k1, k1 * r2, k1 * r2 * r2, k1 * r2 * r2 * r2};
    const Number k4 = -at.radial * k1;
    const Number p1 = dot(grad, {2 * x * y, r2 + 2 * y * y});
    const Number p2 = dot(grad, {r2 + 2 * x * x, 2 * x * y});
    return {k1, k1 * r2, p1, p2, k1 * r2 * r2, k4, k4 * r2, k4 * r2 * r2};
  }

  /// Sets the ideal point that is taken to `sensor`. False if there is none.
  BACKLIT_HD bool undistort(const Vec2<Real>& sensor, Vec2<Real>& ideal) const {
    // Convergence is quadratic, so one step after this much is as good as it gets.
    const Real tolerance = Real(0.01) * std::numeric_limits<Real>::epsilon();
    ideal = sensor;
    for (int iteration = 0; iteration < 32; ++iteration) {
      const Distorted<Real> at = distort(ideal);
      if (!at.is_upright()) {
        ideal = Real(0.8) * ideal;
        continue;
      }
      const Vec2<Real> step = at.solve(sensor - at.sensor);
      ideal += step;
      if (dot(step, step) <= tolerance * (1 + dot(ideal, ideal))) {
        return has_no_fold_within(dot(ideal, ideal));
      }
    }
    return false;
  }

  /// Whether the image grows all the way from the axis to the squared radius `r2`. A polynomial
  /// that has folded may turn again further out, where it looks upright but shows a ghost.
  [[nodiscard]] BACKLIT_HD bool has_no_fold_within(Real r2) const {
    // Mostly the terms are too small to outweigh the leading 1, whatever their signs.
    const Series<Real> above = series(max(numerator_, -numerator_), r2);
    const Series<Real> below = series(max(denominator_, -denominator_), r2);
    if (above.value * below.value +
            2 * r2 * (above.slope * below.value + above.value * below.slope) <
        2) {
      return true;
    }

    // Steps are even in r / (1 + r), so that they stay short near the image however far r is. A
    // fold that fits between two of them is too shallow to show.
    constexpr int kSteps = 16;
    const Real step = (1 - 1 / (1 + sqrt(r2))) / kSteps;
    BACKLIT_DO_NOT_UNROLL
    for (int i = 1; i < kSteps; ++i) {
      const Real r = static_cast<Real>(i) * step / (1 - static_cast<Real>(i) * step);
      const Series<Real> n = series(numerator_, r * r);
      const Series<Real> d = series(denominator_, r * r);
      const Real growth = n.value * d.value + 2 * r * r * (n.slope * d.value - n.value * d.slope);
      if (!(growth > 0 && d.value > 0)) return false;
    }
    return true;
  }

 private:
  template <class Number>
  struct Series {
    Number value, slope;
  };

  /// 1 + c[0] u + c[1] u² + ..., and its derivative in u.
  template <int N, class Number>
  static BACKLIT_HD Series<Number> series(const Vec<Real, N>& c, const Number& u) {
    Series<Number> sum{Number{c[N - 1]}, Number{N * c[N - 1]}};
    BACKLIT_UNROLL
    for (int i = N - 1; i > 0; --i) {
      sum = {c[i - 1] + u * sum.value, static_cast<Real>(i) * c[i - 1] + u * sum.slope};
    }
    return {1 + u * sum.value, sum.slope};
  }

  bool is_fisheye_;
  Vec4<Real> numerator_{};  // The radial factor is a ratio of polynomials in r².
  Vec3<Real> denominator_{};
  Vec2<Real> tangential_{};
};

}  // namespace backlit::camera
