// Dual numbers: a function that is templated on its number type gives its own derivative.
#pragma once

#include <concepts>

#include "core/vec.h"

namespace backlit {

/// A value and its derivative. `Tangent` is a Real for one direction, or a Vec for several at once.
template <class Real, class Tangent = Real>
struct Dual {
  Real value{};
  Tangent tangent{};

  friend BACKLIT_HD Dual operator-(const Dual& a) { return {-a.value, -a.tangent}; }

  friend BACKLIT_HD Dual operator+(const Dual& a, const Dual& b) {
    return {a.value + b.value, a.tangent + b.tangent};
  }
  friend BACKLIT_HD Dual operator+(Real a, const Dual& b) { return {a + b.value, b.tangent}; }
  friend BACKLIT_HD Dual operator+(const Dual& a, Real b) { return b + a; }

  friend BACKLIT_HD Dual operator-(const Dual& a, const Dual& b) {
    return {a.value - b.value, a.tangent - b.tangent};
  }
  friend BACKLIT_HD Dual operator-(Real a, const Dual& b) { return a + -b; }
  friend BACKLIT_HD Dual operator-(const Dual& a, Real b) { return a + -b; }

  friend BACKLIT_HD Dual operator*(const Dual& a, const Dual& b) {
    return {a.value * b.value, b.value * a.tangent + a.value * b.tangent};
  }
  friend BACKLIT_HD Dual operator*(Real a, const Dual& b) { return {a * b.value, a * b.tangent}; }
  friend BACKLIT_HD Dual operator*(const Dual& a, Real b) { return b * a; }

  friend BACKLIT_HD Dual operator/(Real a, const Dual& b) {
    const Real inverse = 1 / b.value;
    return {a * inverse, (-a * inverse * inverse) * b.tangent};
  }

  friend BACKLIT_HD Dual& operator+=(Dual& a, const Dual& b) { return a = a + b; }
  friend BACKLIT_HD Dual& operator*=(Dual& a, const Dual& b) { return a = a * b; }

  friend BACKLIT_HD Dual sqrt(const Dual& a) {
    const Real root = std::sqrt(a.value);
    return {root, (Real(0.5) / root) * a.tangent};
  }
  friend BACKLIT_HD Dual atan2(const Dual& y, const Dual& x) {
    const Real inverse = 1 / (x.value * x.value + y.value * y.value);
    return {std::atan2(y.value, x.value), inverse * (x.value * y.tangent - y.value * x.tangent)};
  }
};

/// Joins values, or nested vectors of them, to their tangents.
template <std::floating_point Real>
BACKLIT_HD Dual<Real> dual_of(Real value, Real tangent) {
  return {value, tangent};
}

template <class T, int N>
BACKLIT_HD auto dual_of(const Vec<T, N>& values, const Vec<T, N>& tangents) {
  Vec<decltype(dual_of(T{}, T{})), N> duals;
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) duals[i] = dual_of(values[i], tangents[i]);
  return duals;
}

/// What a number that may be dual is worth, for comparisons.
template <class Real>
BACKLIT_HD Real value_of(Real x) {
  return x;
}

template <class Real, class Tangent>
BACKLIT_HD Real value_of(const Dual<Real, Tangent>& x) {
  return x.value;
}

/// The type of a number's value: itself, unless it is dual.
template <class Number>
using RealOf = decltype(value_of(Number{}));

}  // namespace backlit
