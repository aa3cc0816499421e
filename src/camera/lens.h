// From a point on the sensor to a direction in the camera's frame, for OpenCV's lens models.
//
// Both bend an ideal image by a function of the radius: the plane z = 1 for an ordinary lens, and
// for a fisheye the map whose radius is the angle to the axis. Newton's method undoes the bending,
// and the implicit function theorem gives its gradient.
#pragma once

#include <numbers>

#include "backlit/camera.h"
#include "core/arithmetic.h"

namespace backlit::camera {

inline constexpr int kMaxLensCoefficients = 8;

template <class Real>
using LensCoefficients = Vec<Real, kMaxLensCoefficients>;

template <class Real>
class LensModel {
 public:
  BACKLIT_HD LensModel(Lens lens, const LensCoefficients<Real>& c) : lens_(lens) {
    if (lens == Lens::Fisheye) {
      above_ = {c[0], c[1], c[2], c[3]};
    } else {
      above_ = {c[0], c[1], c[4], 0};
      below_ = {c[5], c[6], c[7]};
      tangential_ = {c[2], c[3]};
    }
  }

  /// Sets the ideal point that the lens takes to `sensed`. False if there is none.
  BACKLIT_HD bool undistort(const Vec2<Real>& sensed, Vec2<Real>& ideal) const {
    ideal = sensed;
    if (lens_ == Lens::Pinhole) return true;
    // Convergence is quadratic, so one step after this much is as good as it gets.
    const Real tolerance = Real(0.01) * std::numeric_limits<Real>::epsilon();
    for (int iteration = 0; iteration < 32; ++iteration) {
      const Bending bending = bend(ideal);
      // Beyond a fold the image runs backwards, and is no longer what the lens shows.
      if (!(bending.determinant() > 0 && bending.radial > 0)) {
        ideal = Real(0.8) * ideal;
        continue;
      }
      const Vec2<Real> step = bending.solve(sensed - bending.sensed);
      ideal += step;
      if (dot(step, step) <= tolerance * (1 + dot(ideal, ideal))) {
        constexpr Real kHalfTurn = std::numbers::pi_v<Real>;
        return lens_ != Lens::Fisheye || dot(ideal, ideal) <= kHalfTurn * kHalfTurn;
      }
    }
    return false;
  }

  /// Returns the gradient of the sensed point, and sets that of the coefficients.
  BACKLIT_HD Vec2<Real> undistort_backward(const Vec2<Real>& ideal, const Vec2<Real>& grad_ideal,
                                           LensCoefficients<Real>& grad) const {
    const Bending bending = bend(ideal);
    const Vec2<Real> g = bending.solve(grad_ideal);
    const auto [x, y] = ideal;
    const Real r2 = dot(ideal, ideal);
    const Real k1 = -dot(g, ideal) * r2 / bending.denominator;
    const Real k4 = -bending.radial * k1;
    if (lens_ == Lens::Fisheye) {
      grad = {k1, k1 * r2, k1 * r2 * r2, k1 * r2 * r2 * r2};
    } else {
      const Real p1 = -dot(g, {2 * x * y, r2 + 2 * y * y});
      const Real p2 = -dot(g, {r2 + 2 * x * x, 2 * x * y});
      grad = {k1, k1 * r2, p1, p2, k1 * r2 * r2, k4, k4 * r2, k4 * r2 * r2};
    }
    return g;
  }

  /// The direction, of any length, that an ideal point shows.
  [[nodiscard]] BACKLIT_HD Vec3<Real> lift(const Vec2<Real>& ideal) const {
    if (lens_ != Lens::Fisheye) return {ideal.x, ideal.y, 1};
    const Real angle = sqrt(dot(ideal, ideal));
    return {sinc(angle) * ideal.x, sinc(angle) * ideal.y, std::cos(angle)};
  }

  [[nodiscard]] BACKLIT_HD Vec2<Real> lift_backward(const Vec2<Real>& ideal,
                                                    const Vec3<Real>& grad) const {
    const Vec2<Real> sideways{grad.x, grad.y};
    if (lens_ != Lens::Fisheye) return sideways;
    const Real angle = sqrt(dot(ideal, ideal));
    const Vec2<Real> outwards = Normalized<Real, 2>(ideal).unit;
    const Real stretch = (std::cos(angle) - sinc(angle)) * dot(sideways, outwards);
    return sinc(angle) * (sideways - grad.z * ideal) + stretch * outwards;
  }

 private:
  /// The lens at one ideal point. Its Jacobian is symmetric.
  struct Bending {
    Vec2<Real> sensed;
    Real radial, denominator, xx, xy, yy;

    [[nodiscard]] BACKLIT_HD Real determinant() const { return xx * yy - xy * xy; }
    [[nodiscard]] BACKLIT_HD Vec2<Real> solve(const Vec2<Real>& v) const {
      return (1 / determinant()) * Vec2<Real>{yy * v.x - xy * v.y, xx * v.y - xy * v.x};
    }
  };

  static BACKLIT_HD Real sinc(Real angle) { return angle > 0 ? std::sin(angle) / angle : 1; }

  [[nodiscard]] BACKLIT_HD Bending bend(const Vec2<Real>& ideal) const {
    const auto [x, y] = ideal;
    const auto [a1, a2, a3, a4] = above_;
    const auto [b1, b2, b3] = below_;
    const auto [p1, p2] = tangential_;
    const Real r2 = x * x + y * y;
    const Real denominator = 1 + r2 * (b1 + r2 * (b2 + r2 * b3));
    const Real inverse = 1 / denominator;
    const Real radial = (1 + r2 * (a1 + r2 * (a2 + r2 * (a3 + r2 * a4)))) * inverse;
    const Real slope = 2 * inverse *
                       (a1 + r2 * (2 * a2 + r2 * (3 * a3 + r2 * 4 * a4)) -
                        radial * (b1 + r2 * (2 * b2 + r2 * 3 * b3)));
    return {{x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
             y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)},
            radial,
            denominator,
            radial + slope * x * x + 2 * p1 * y + 6 * p2 * x,
            slope * x * y + 2 * p1 * x + 2 * p2 * y,
            radial + slope * y * y + 6 * p1 * y + 2 * p2 * x};
  }

  Lens lens_;
  Vec4<Real> above_{};  // The radial factor is a ratio of polynomials in r².
  Vec3<Real> below_{};
  Vec2<Real> tangential_{};
};

}  // namespace backlit::camera
