// Arithmetic for values on which the forward and backward passes must agree to the bit, and sums
// that outlast cancellation.
#pragma once

#include "core/vec.h"

namespace backlit {

/// a * b + c, rounded the same way at every call site of one device.
template <class Real>
BACKLIT_HD Real multiply_add(Real a, Real b, Real c) {
#if defined(__CUDA_ARCH__)
  return ::fma(a, b, c);
#else
  return a * b + c;
#endif
}

template <class Real>
BACKLIT_HD Real repeatable_dot(const Vec3<Real>& a, const Vec3<Real>& b) {
  return multiply_add(a.z, b.z, multiply_add(a.y, b.y, rounded_product(a.x, b.x)));
}

/// A vector as a direction and a length, found without overflow. One that is zero or not finite
/// has a zero direction.
template <class Real, int N>
struct Normalized {
  Vec<Real, N> unit{};
  Real inverse_length = 0;

  BACKLIT_HD explicit Normalized(const Vec<Real, N>& v) {
    Real largest = 0;
    BACKLIT_UNROLL
    for (int i = 0; i < N; ++i) largest = max(abs(v[i]), largest);
    if (!is_finite(v) || largest < std::numeric_limits<Real>::min()) return;

    const Real shrink = 1 / largest;
    Real square = 0;
    BACKLIT_UNROLL
    for (int i = 0; i < N; ++i) {
      unit[i] = rounded_product(v[i], shrink);
      square = multiply_add(unit[i], unit[i], square);
    }
    const Real rest = 1 / sqrt(square);
    BACKLIT_UNROLL
    for (int i = 0; i < N; ++i) unit[i] = rounded_product(unit[i], rest);
    inverse_length = shrink * rest;
  }

  [[nodiscard]] BACKLIT_HD Vec<Real, N> backward(const Vec<Real, N>& grad_unit) const {
    return inverse_length * (grad_unit - dot(grad_unit, unit) * unit);
  }
};

/// A running sum that keeps its rounding errors (Knuth's two-sum), so that a huge term can be added
/// and taken away again without wiping out small ones. Doubles would be slow on most GPUs.
template <class Real>
struct CompensatedSum {
  Real high = 0, low = 0;

  static BACKLIT_HD CompensatedSum of(double value) {
    const auto high = static_cast<Real>(value);
    return {high, is_finite(high) ? static_cast<Real>(value - high) : 0};
  }

  /// `term` must be rounded already: a product would be fused into some of these sums only.
  BACKLIT_HD void add(Real term) {
    const Real sum = high + term;
    const Real taken = sum - high;
    low += (high - (sum - taken)) + (term - taken);
    high = sum;
  }

  [[nodiscard]] BACKLIT_HD Real value() const { return high + low; }

  [[nodiscard]] BACKLIT_HD Real since(const CompensatedSum& earlier) const {
    return (high - earlier.high) + (low - earlier.low);
  }
};

}  // namespace backlit
