// Colour from real spherical harmonics up to degree 3, in the basis of 3D Gaussian splatting.
#pragma once

#include "core/arithmetic.h"

namespace backlit::sh {

inline constexpr int kMaxCoefficients = 16;
inline constexpr double kConstantHarmonic = 0.28209479177387814;  // 1 / sqrt(4π)

/// The basis at a unit vector. `Number` is a Real, or one that carries derivatives.
template <class Real, class Number = Real>
BACKLIT_HD Vec<Number, kMaxCoefficients> harmonics(Number x, Number y, Number z) {
  const Number xx = x * x;
  const Number yy = y * y;
  const Number zz = z * z;
  const Number one{1};
  return {Real(kConstantHarmonic) * one,
          Real(-0.4886025119029199) * y,
          Real(0.4886025119029199) * z,
          Real(-0.4886025119029199) * x,
          Real(1.0925484305920792) * (x * y),
          Real(-1.0925484305920792) * (y * z),
          Real(0.31539156525252005) * (Real(3) * zz - one),
          Real(-1.0925484305920792) * (x * z),
          Real(0.5462742152960396) * (xx - yy),
          Real(-0.5900435899266435) * y * (Real(3) * xx - yy),
          Real(2.890611442640554) * (x * y * z),
          Real(-0.4570457994644658) * y * (Real(5) * zz - one),
          Real(0.3731763325901154) * z * (Real(5) * zz - Real(3) * one),
          Real(-0.4570457994644658) * x * (Real(5) * zz - one),
          Real(1.445305721320277) * z * (xx - yy),
          Real(-0.5900435899266435) * x * (xx - Real(3) * yy)};
}

template <class Real>
BACKLIT_HD Vec<Real, kMaxCoefficients> harmonics(const Vec3<Real>& direction) {
  return harmonics<Real>(direction.x, direction.y, direction.z);
}

/// Function k of the basis, for a k that is not known at compile time.
template <class Real>
BACKLIT_HD_COLD Real harmonic(int k, Vec3<Real> direction) {
  const Vec<Real, kMaxCoefficients> basis = harmonics(direction);
  Real chosen = basis[0];
  BACKLIT_UNROLL
  for (int i = 1; i < kMaxCoefficients; ++i) chosen = i == k ? basis[i] : chosen;
  return chosen;
}

/// A value with its gradient in the direction.
template <class Real>
struct Sloped {
  Real value;
  Vec3<Real> slope{};

  friend BACKLIT_HD Sloped operator-(const Sloped& a, const Sloped& b) {
    return {a.value - b.value, a.slope - b.slope};
  }
  friend BACKLIT_HD Sloped operator*(const Sloped& a, const Sloped& b) {
    return {a.value * b.value, b.value * a.slope + a.value * b.slope};
  }
  friend BACKLIT_HD Sloped operator*(Real a, const Sloped& b) { return {a * b.value, a * b.slope}; }
};

/// One primitive's coefficients, of which the first `used` count.
template <class Real>
struct Coefficients {
  const Real* features;  ///< [..., stored, 3]
  int64_t row;
  int stored, used;

  /// Calls `visit(k, coefficient)` for each, with k known at compile time.
  template <class Visit>
  BACKLIT_HD void for_each(const Visit& visit) const {
    BACKLIT_UNROLL
    for (int first = 0; first < kMaxCoefficients; first += 4) {
      if (first >= used) break;
      // Four at a time make three aligned quadruples.
      const bool wide = stored % 4 == 0;
      const auto four = wide ? load_row<12>(features, (row * stored + first) / 4) : Vec<Real, 12>{};
      BACKLIT_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (first + i >= used) break;
        visit(first + i, wide ? Vec3<Real>{four[3 * i], four[3 * i + 1], four[3 * i + 2]}
                              : load_row<3>(features, row * stored + first + i));
      }
    }
  }
};

// These two are out of line, so that a ray gets the same bits on entering and on leaving.

template <class Real>
BACKLIT_HD_COLD Vec3<Real> color_towards(Coefficients<Real> coefficients, Vec3<Real> direction) {
  const Vec<Real, kMaxCoefficients> basis = harmonics(direction);
  Vec3<Real> color{Real(0.5), Real(0.5), Real(0.5)};
  coefficients.for_each([&](int k, const Vec3<Real>& value) { color += basis[k] * value; });
  return color;
}

/// The direction's gradient. That of coefficient k is `harmonics(direction)[k] * grad_color`.
template <class Real>
BACKLIT_HD_COLD Vec3<Real> color_towards_backward(Coefficients<Real> coefficients,
                                                  Vec3<Real> direction, Vec3<Real> grad_color) {
  const auto basis = harmonics<Real, Sloped<Real>>(
      {direction.x, {1, 0, 0}}, {direction.y, {0, 1, 0}}, {direction.z, {0, 0, 1}});
  Vec3<Real> grad_direction{};
  coefficients.for_each([&](int k, const Vec3<Real>& value) {
    grad_direction += dot(value, grad_color) * basis[k].slope;
  });
  return grad_direction;
}

}  // namespace backlit::sh
