// Relaxed atomic updates, for the host and the device.
#pragma once

#include <atomic>

#include "core/vec.h"

namespace backlit {

#if defined(__CUDA_ARCH__)

/// CUDA spells its 64-bit atomics for `unsigned long long` only.
template <class T>
using AtomicWord =
    std::conditional_t<std::is_integral_v<T> && sizeof(T) == 8, unsigned long long, T>;

template <class T>
BACKLIT_HD T atomic_add(T* address, std::type_identity_t<T> value) {
  return atomicAdd(reinterpret_cast<AtomicWord<T>*>(address), static_cast<AtomicWord<T>>(value));
}

template <class T>
BACKLIT_HD T atomic_min(T* address, std::type_identity_t<T> value) {
  static_assert(sizeof(T) == 4 || std::is_unsigned_v<T>);
  return atomicMin(reinterpret_cast<AtomicWord<T>*>(address), static_cast<AtomicWord<T>>(value));
}

template <class T>
BACKLIT_HD T atomic_max(T* address, std::type_identity_t<T> value) {
  static_assert(sizeof(T) == 4 || std::is_unsigned_v<T>);
  return atomicMax(reinterpret_cast<AtomicWord<T>*>(address), static_cast<AtomicWord<T>>(value));
}

template <class T>
BACKLIT_HD T atomic_exchange(T* address, std::type_identity_t<T> value) {
  return atomicExch(reinterpret_cast<AtomicWord<T>*>(address), static_cast<AtomicWord<T>>(value));
}

BACKLIT_HD uint32_t atomic_or(uint32_t* address, uint32_t bits) { return atomicOr(address, bits); }

BACKLIT_HD uint32_t atomic_compare_exchange(uint32_t* address, uint32_t expected, uint32_t value) {
  return atomicCAS(address, expected, value);
}

#else

// Each returns the value that it found.

template <class T>
BACKLIT_HD T atomic_add(T* address, std::type_identity_t<T> value) {
  return std::atomic_ref<T>(*address).fetch_add(value, std::memory_order_relaxed);
}

template <class T>
BACKLIT_HD T atomic_min(T* address, std::type_identity_t<T> value) {
  const std::atomic_ref<T> word(*address);
  T found = word.load(std::memory_order_relaxed);
  while (value < found && !word.compare_exchange_weak(found, value, std::memory_order_relaxed)) {
  }
  return found;
}

template <class T>
BACKLIT_HD T atomic_max(T* address, std::type_identity_t<T> value) {
  const std::atomic_ref<T> word(*address);
  T found = word.load(std::memory_order_relaxed);
  while (value > found && !word.compare_exchange_weak(found, value, std::memory_order_relaxed)) {
  }
  return found;
}

template <class T>
BACKLIT_HD T atomic_exchange(T* address, std::type_identity_t<T> value) {
  return std::atomic_ref<T>(*address).exchange(value, std::memory_order_relaxed);
}

BACKLIT_HD uint32_t atomic_or(uint32_t* address, uint32_t bits) {
  return std::atomic_ref<uint32_t>(*address).fetch_or(bits, std::memory_order_relaxed);
}

BACKLIT_HD uint32_t atomic_compare_exchange(uint32_t* address, uint32_t expected, uint32_t value) {
  std::atomic_ref<uint32_t>(*address).compare_exchange_strong(expected, value,
                                                              std::memory_order_relaxed);
  return expected;
}

#endif

/// Adds to a row of an array whose rows have N elements. From sm_90 on, one instruction adds an
/// aligned pair or quadruple of floats.
template <class T, int N>
BACKLIT_HD void atomic_add_row(T* array, int64_t row, const Vec<T, N>& value) {
  T* first = array + row * N;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  if constexpr (std::is_same_v<T, float> && N % 4 == 0) {
    BACKLIT_UNROLL
    for (int i = 0; i < N; i += 4) {
      atomicAdd(reinterpret_cast<float4*>(first + i),
                make_float4(value[i], value[i + 1], value[i + 2], value[i + 3]));
    }
    return;
  } else if constexpr (std::is_same_v<T, float> && N % 2 == 0) {
    BACKLIT_UNROLL
    for (int i = 0; i < N; i += 2) {
      atomicAdd(reinterpret_cast<float2*>(first + i), make_float2(value[i], value[i + 1]));
    }
    return;
  } else if constexpr (std::is_same_v<T, float> && N == 3) {
    // The aligned pair leads in even rows and trails in odd ones.
    const bool odd = (row & 1) != 0;
    atomicAdd(reinterpret_cast<float2*>(first + odd),
              odd ? make_float2(value.y, value.z) : make_float2(value.x, value.y));
    atomicAdd(first + (odd ? 0 : 2), odd ? value.x : value.z);
    return;
  }
#endif
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) atomic_add(first + i, value[i]);
}

}  // namespace backlit
