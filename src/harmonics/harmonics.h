// Colour from real spherical harmonics up to degree 4, in the basis of 3D Gaussian splatting.
#pragma once

#include "core/dual.h"

namespace backlit::sh {

inline constexpr int kMaxDegree = 4;
inline constexpr double kConstantHarmonic = 0.28209479177387814;  // 1 / sqrt(4π)

/// The number of functions up to a degree.
template <int Degree>
inline constexpr int kCount = (Degree + 1) * (Degree + 1);

/// The basis at a unit vector. `Number` is a Real or a Dual.
template <int Degree, class Number>
BACKLIT_HD Vec<Number, kCount<Degree>> basis(const Vec3<Number>& direction) {
  static_assert(Degree >= 0 && Degree <= kMaxDegree);
  using Real = RealOf<Number>;
  [[maybe_unused]] const Number x = direction.x, y = direction.y, z = direction.z;
  [[maybe_unused]] const Number xx = x * x, yy = y * y, zz = z * z;
  Vec<Number, kCount<Degree>> b;
  b[0] = Number{Real(kConstantHarmonic)};
  if constexpr (Degree >= 1) {
    b[1] = Real(-0.4886025119029199) * y;
    b[2] = Real(0.4886025119029199) * z;
    b[3] = Real(-0.4886025119029199) * x;
  }
  if constexpr (Degree >= 2) {
    b[4] = Real(1.0925484305920792) * (x * y);
    b[5] = Real(-1.0925484305920792) * (y * z);
    b[6] = Real(0.31539156525252005) * (3 * zz - 1);
    b[7] = Real(-1.0925484305920792) * (x * z);
    b[8] = Real(0.5462742152960396) * (xx - yy);
  }
  if constexpr (Degree >= 3) {
    b[9] = Real(-0.5900435899266435) * y * (3 * xx - yy);
    b[10] = Real(2.890611442640554) * (x * y * z);
    b[11] = Real(-0.4570457994644658) * y * (5 * zz - 1);
    b[12] = Real(0.3731763325901154) * z * (5 * zz - 3);
    b[13] = Real(-0.4570457994644658) * x * (5 * zz - 1);
    b[14] = Real(1.445305721320277) * z * (xx - yy);
    b[15] = Real(-0.5900435899266435) * x * (xx - 3 * yy);
  }
  if constexpr (Degree >= 4) {
    b[16] = Real(2.5033429417967046) * (x * y) * (xx - yy);
    b[17] = Real(-1.7701307697799304) * (y * z) * (3 * xx - yy);
    b[18] = Real(0.9461746957575601) * (x * y) * (7 * zz - 1);
    b[19] = Real(-0.6690465435572892) * (y * z) * (7 * zz - 3);
    b[20] = Real(0.10578554691520431) * (zz * (35 * zz - 30) + 3);
    b[21] = Real(-0.6690465435572892) * (x * z) * (7 * zz - 3);
    b[22] = Real(0.47308734787878004) * (xx - yy) * (7 * zz - 1);
    b[23] = Real(-1.7701307697799304) * (x * z) * (xx - 3 * yy);
    b[24] = Real(0.6258357354491761) * (xx * (xx - 6 * yy) + yy * yy);
  }
  return b;
}

/// Function k of the basis, for a k that is not known at compile time.
template <int Degree, class Real>
BACKLIT_HD_COLD Real basis_function(int k, Vec3<Real> direction) {
  const auto all = basis<Degree>(direction);
  Real chosen = all[0];
  BACKLIT_UNROLL
  for (int i = 1; i < kCount<Degree>; ++i) chosen = i == k ? all[i] : chosen;
  return chosen;
}

/// One primitive's coefficients, of which the first `used` count.
template <class Real>
struct Coefficients {
  const Real* features;  ///< [..., stored, 3]
  int64_t row;
  int stored, used;

  /// Calls `visit(k, coefficient)` for each up to `Degree`, with k known at compile time.
  template <int Degree, class Visit>
  BACKLIT_HD void for_each(const Visit& visit) const {
    BACKLIT_UNROLL
    for (int first = 0; first < kCount<Degree>; first += 4) {
      if (first >= used) break;
      // Four at a time make three aligned quadruples.
      const bool wide = stored % 4 == 0;
      const auto four = wide ? load_row<12>(features, (row * stored + first) / 4) : Vec<Real, 12>{};
      BACKLIT_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (first + i >= kCount<Degree> || first + i >= used) break;
        visit(first + i, wide ? Vec3<Real>{four[3 * i], four[3 * i + 1], four[3 * i + 2]}
                              : load_row<3>(features, row * stored + first + i));
      }
    }
  }
};

/// ½ plus the sum of the harmonics in a unit direction. It is not clamped.
template <int Degree, class Real>
BACKLIT_HD Vec3<Real> color(const Coefficients<Real>& coefficients, const Vec3<Real>& direction) {
  const auto weights = basis<Degree>(direction);
  Vec3<Real> sum{Real(0.5), Real(0.5), Real(0.5)};
  coefficients.template for_each<Degree>(
      [&](int k, const Vec3<Real>& value) { sum += weights[k] * value; });
  return sum;
}

/// The direction's gradient. That of coefficient k is `basis(direction)[k] * grad_color`.
template <int Degree, class Real>
BACKLIT_HD Vec3<Real> color_backward(const Coefficients<Real>& coefficients,
                                     const Vec3<Real>& direction, const Vec3<Real>& grad_color) {
  const auto weights = basis<Degree>(Vec3<Dual<Real, Vec3<Real>>>{
      {direction.x, {1, 0, 0}}, {direction.y, {0, 1, 0}}, {direction.z, {0, 0, 1}}});
  Vec3<Real> grad_direction{};
  coefficients.template for_each<Degree>([&](int k, const Vec3<Real>& value) {
    grad_direction += dot(value, grad_color) * weights[k].tangent;
  });
  return grad_direction;
}

}  // namespace backlit::sh
