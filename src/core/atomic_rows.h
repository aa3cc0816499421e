// Atomic updates of short rows of numbers, in as few instructions as the processor allows.
#pragma once

#include "core/atomic.h"

// From sm_90 and CUDA 12.1 on, one atomic instruction updates an aligned pair or quadruple of
// floats.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && \
    __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
#define BACKLIT_VECTOR_ATOMICS true
#else
#define BACKLIT_VECTOR_ATOMICS false
#endif

namespace backlit {

template <class T, int N>
inline constexpr bool kHasRowAtomics =
    BACKLIT_VECTOR_ATOMICS && std::is_same_v<T, float> && (N % 2 == 0 || N == 3);

/// Calls `update(address, numbers...)` on the widest parts of a row that one atomic can take.
template <class T, int N, class Update>
BACKLIT_HD void update_row(T* array, int64_t row, const Vec<T, N>& value, const Update& update) {
  T* first = array + row * N;
  if constexpr (!kHasRowAtomics<T, N>) {
    BACKLIT_UNROLL
    for (int i = 0; i < N; ++i) update(first + i, value[i]);
  } else if constexpr (N % 4 == 0) {
    BACKLIT_UNROLL
    for (int i = 0; i < N; i += 4)
      update(first + i, value[i], value[i + 1], value[i + 2], value[i + 3]);
  } else if constexpr (N % 2 == 0) {
    BACKLIT_UNROLL
    for (int i = 0; i < N; i += 2) update(first + i, value[i], value[i + 1]);
  } else {
    // The aligned pair leads in even rows and trails in odd ones.
    const bool odd = (row & 1) != 0;
    update(first + odd, odd ? value.y : value.x, odd ? value.z : value.y);
    update(first + (odd ? 0 : 2), odd ? value.x : value.z);
  }
}

struct AtomicSum {
  template <class T>
  BACKLIT_HD void operator()(T* address, T x) const {
    atomic_add(address, x);
  }

#if BACKLIT_VECTOR_ATOMICS
  BACKLIT_DEVICE void operator()(float* address, float x, float y) const {
    atomicAdd(reinterpret_cast<float2*>(address), make_float2(x, y));
  }

  BACKLIT_DEVICE void operator()(float* address, float x, float y, float z, float w) const {
    atomicAdd(reinterpret_cast<float4*>(address), make_float4(x, y, z, w));
  }
#endif
};

/// For zero, positive powers of two and infinity. Their bits are in order, and a float's all lie in
/// its upper half. That is a bfloat16, the only type for which a GPU has a maximum of several.
struct AtomicGreatestPower {
  template <class T>
  BACKLIT_HD void operator()(T* address, T x) const {
    if (x != 0) atomic_max(reinterpret_cast<BitsOf<T>*>(address), bit_cast<BitsOf<T>>(x));
  }

#if BACKLIT_VECTOR_ATOMICS
  BACKLIT_DEVICE void operator()(float* address, float x, float y) const {
    asm volatile(
        "red.global.max.noftz.v2.bf16x2 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(address)),
        "r"(__float_as_uint(x)), "r"(__float_as_uint(y)));
  }

  BACKLIT_DEVICE void operator()(float* address, float x, float y, float z, float w) const {
    asm volatile("red.global.max.noftz.v4.bf16x2 [%0], {%1, %2, %3, %4};" ::"l"(
                     __cvta_generic_to_global(address)),
                 "r"(__float_as_uint(x)), "r"(__float_as_uint(y)), "r"(__float_as_uint(z)),
                 "r"(__float_as_uint(w)));
  }
#endif
};

/// Adds to a row of an array whose rows have N elements.
template <class T, int N>
BACKLIT_HD void atomic_add_row(T* array, int64_t row, const Vec<T, N>& value) {
  update_row(array, row, value, AtomicSum{});
}

template <class T, int N>
inline constexpr bool kHasPairAtomics = kHasRowAtomics<T, N> && N == 3;

/// Adds to two rows of three that follow each other, by the aligned quadruples that hold them: half
/// as many atomics. It adds zeros to parts of the rows before and after; the latter must exist.
BACKLIT_HD void atomic_add_pair_of_rows(float* array, int64_t row, const Vec3<float>& first,
                                        const Vec3<float>& second) {
  const int lead = static_cast<int>(3 * row) & 3;
  float numbers[9]{first.x, first.y, first.z, second.x, second.y, second.z};
  BACKLIT_UNROLL
  for (int shift = 1; shift <= 2; ++shift) {
    BACKLIT_UNROLL
    for (int i = 8; i >= 0; --i) {
      numbers[i] = (lead & shift) == 0 ? numbers[i] : i < shift ? 0 : numbers[i - shift];
    }
  }
  float* start = array + (3 * row - lead);
  atomic_add_row(start, 0, Vec4<float>{numbers[0], numbers[1], numbers[2], numbers[3]});
  atomic_add_row(start, 1, Vec4<float>{numbers[4], numbers[5], numbers[6], numbers[7]});
  if (lead == 3) atomic_add(start + 8, numbers[8]);
}

}  // namespace backlit
