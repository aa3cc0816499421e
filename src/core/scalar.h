// Scalar functions for the host and the device.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <type_traits>

#include "core/portable.h"

namespace backlit {

using std::abs;
using std::ceil;
using std::exp;
using std::floor;
using std::log2;
using std::rint;
using std::sqrt;

template <class Real>
inline constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

/// The lesser of the two. If `a` is NaN the result is `b`, which must not be NaN itself.
template <class T>
BACKLIT_HD T min(T a, T b) {
#if defined(__CUDA_ARCH__)
  if constexpr (std::is_floating_point_v<T>) return ::fmin(a, b);
#endif
  return a < b ? a : b;
}

/// The greater of the two. If `a` is NaN the result is `b`, which must not be NaN itself.
template <class T>
BACKLIT_HD T max(T a, T b) {
#if defined(__CUDA_ARCH__)
  if constexpr (std::is_floating_point_v<T>) return ::fmax(a, b);
#endif
  return a > b ? a : b;
}

/// Limits `x` to [low, high]. NaN gives `low`, so the result is always safe to convert and index
/// by.
template <class T>
BACKLIT_HD T clamp(T x, T low, T high) {
  return min(max(x, low), high);
}

template <class T>
BACKLIT_HD void swap(T& a, T& b) {
  const T kept = a;
  a = b;
  b = kept;
}

template <class Real>
BACKLIT_HD bool is_finite(Real x) {
  return abs(x) < kInfinity<Real>;
}

template <class Int>
BACKLIT_HD constexpr Int divide_up(Int count, std::type_identity_t<Int> size) {
  return (count + size - 1) / size;
}

template <class Real>
using BitsOf = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;

template <class To, class From>
BACKLIT_HD To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

/// The position of the lowest set bit; `bits` must not be zero.
BACKLIT_HD int lowest_bit(uint32_t bits) {
#if defined(__CUDA_ARCH__)
  return __ffs(static_cast<int>(bits)) - 1;
#else
  return std::countr_zero(bits);
#endif
}

BACKLIT_HD int count_bits(uint32_t bits) {
#if defined(__CUDA_ARCH__)
  return __popc(bits);
#else
  return std::popcount(bits);
#endif
}

/// A product that is rounded by itself, never fused with a neighbouring sum, so that it has the
/// same bits on every device and at every call site. Host code is built without contraction.
template <class Real>
BACKLIT_HD Real rounded_product(Real a, Real b) {
#if defined(__CUDA_ARCH__)
  if constexpr (std::is_same_v<Real, float>) return __fmul_rn(a, b);
  else return __dmul_rn(a, b);
#else
  return a * b;
#endif
}

// In float32 on a GPU, each of the next three is one instruction. It is good to two units in the
// last place, and takes denormals for zero.

template <class Real>
BACKLIT_HD Real reciprocal(Real x) {
#if defined(__CUDA_ARCH__)
  if constexpr (std::is_same_v<Real, float>) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
#endif
  return 1 / x;
}

template <class Real>
BACKLIT_HD Real quick_sqrt(Real x) {
#if defined(__CUDA_ARCH__)
  if constexpr (std::is_same_v<Real, float>) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
#endif
  return sqrt(x);
}

/// exp(rate * x). A constant rate costs nothing.
template <class Real>
BACKLIT_HD Real quick_exp(Real x, std::type_identity_t<Real> rate = 1) {
#if defined(__CUDA_ARCH__)
  if constexpr (std::is_same_v<Real, float>) {
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(rate * std::numbers::log2e_v<float> * x));
    return x;
  }
#endif
  return exp(rate * x);
}

}  // namespace backlit
