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

}  // namespace backlit
