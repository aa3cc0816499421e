// Small fixed-size vectors. Arithmetic is per component; those of two to four components also name
// them x, y, z, w.
#pragma once

#include "core/scalar.h"

namespace backlit {

template <class T, int N>
struct Vec {
  T components[N];
  BACKLIT_HD T& operator[](int i) { return components[i]; }
  BACKLIT_HD T operator[](int i) const { return components[i]; }
};

template <class T>
struct Vec<T, 2> {
  T x, y;
  BACKLIT_HD T& operator[](int i) { return i == 0 ? x : y; }
  BACKLIT_HD T operator[](int i) const { return i == 0 ? x : y; }
};

template <class T>
struct Vec<T, 3> {
  T x, y, z;
  BACKLIT_HD T& operator[](int i) { return i == 0 ? x : i == 1 ? y : z; }
  BACKLIT_HD T operator[](int i) const { return i == 0 ? x : i == 1 ? y : z; }
};

template <class T>
struct Vec<T, 4> {
  T x, y, z, w;
  BACKLIT_HD T& operator[](int i) { return i == 0 ? x : i == 1 ? y : i == 2 ? z : w; }
  BACKLIT_HD T operator[](int i) const { return i == 0 ? x : i == 1 ? y : i == 2 ? z : w; }
};

template <class T>
using Vec2 = Vec<T, 2>;
template <class T>
using Vec3 = Vec<T, 3>;
template <class T>
using Vec4 = Vec<T, 4>;

template <class T, int N>
BACKLIT_HD Vec<T, N>& operator+=(Vec<T, N>& a, const Vec<T, N>& b) {
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) a[i] += b[i];
  return a;
}

template <class T, int N>
BACKLIT_HD Vec<T, N>& operator-=(Vec<T, N>& a, const Vec<T, N>& b) {
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) a[i] -= b[i];
  return a;
}

template <class T, int N>
BACKLIT_HD Vec<T, N> operator+(Vec<T, N> a, const Vec<T, N>& b) {
  return a += b;
}

template <class T, int N>
BACKLIT_HD Vec<T, N> operator-(Vec<T, N> a, const Vec<T, N>& b) {
  return a -= b;
}

template <class T, int N>
BACKLIT_HD Vec<T, N> operator*(Vec<T, N> a, const Vec<T, N>& b) {
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) a[i] *= b[i];
  return a;
}

template <class T, int N>
BACKLIT_HD Vec<T, N> operator*(std::type_identity_t<T> scale, Vec<T, N> a) {
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) a[i] *= scale;
  return a;
}

template <class T, int N>
BACKLIT_HD Vec<T, N> operator-(const Vec<T, N>& a) {
  return T(-1) * a;
}

template <class T, int N>
BACKLIT_HD Vec<T, N> min(Vec<T, N> a, Vec<T, N> b) {
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) a[i] = min(a[i], b[i]);
  return a;
}

template <class T, int N>
BACKLIT_HD Vec<T, N> max(Vec<T, N> a, Vec<T, N> b) {
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) a[i] = max(a[i], b[i]);
  return a;
}

template <class T, int N>
BACKLIT_HD T dot(const Vec<T, N>& a, const Vec<T, N>& b) {
  T sum = a[0] * b[0];
  BACKLIT_UNROLL
  for (int i = 1; i < N; ++i) sum += a[i] * b[i];
  return sum;
}

template <class T>
BACKLIT_HD Vec3<T> cross(const Vec3<T>& a, const Vec3<T>& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

/// The signed area of the parallelogram on `a` and `b`.
template <class T>
BACKLIT_HD T cross(const Vec2<T>& a, const Vec2<T>& b) {
  return a.x * b.y - a.y * b.x;
}

template <class To, class T, int N>
BACKLIT_HD Vec<To, N> cast(const Vec<T, N>& a) {
  Vec<To, N> result;
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) result[i] = static_cast<To>(a[i]);
  return result;
}

/// NaN is not zero.
template <class T, int N>
BACKLIT_HD bool is_zero(const Vec<T, N>& a) {
  bool zero = true;
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) zero &= a[i] == 0;
  return zero;
}

template <class T, int N>
BACKLIT_HD bool is_finite(const Vec<T, N>& a) {
  bool finite = true;
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) finite &= is_finite(a[i]);
  return finite;
}

/// A row of an array whose rows have N elements, with the alignment that every such row has. This
/// lets a CUDA thread move it in the widest accesses there are.
template <class T, int N>
struct alignas(N * sizeof(T) % 16 == 0  ? 16
               : N * sizeof(T) % 8 == 0 ? 8
               : N * sizeof(T) % 4 == 0 ? 4
                                        : sizeof(T)) AlignedRow {
  Vec<T, N> value;
};

/// Row `row` of an array whose rows have N elements.
template <int N, class T>
BACKLIT_HD Vec<T, N> load_row(const T* array, int64_t row) {
#if defined(__CUDA_ARCH__)
  const AlignedRow<T, N> aligned = reinterpret_cast<const AlignedRow<T, N>*>(array)[row];
  return aligned.value;
#else
  Vec<T, N> value;
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) value[i] = array[row * N + i];
  return value;
#endif
}

template <class T, int N>
BACKLIT_HD void store_row(T* array, int64_t row, const Vec<T, N>& value) {
#if defined(__CUDA_ARCH__)
  reinterpret_cast<AlignedRow<T, N>*>(array)[row] = {value};
#else
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) array[row * N + i] = value[i];
#endif
}

}  // namespace backlit
