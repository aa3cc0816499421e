// CUDA's built-in variables, types and device functions.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "block.h"

struct dim3 {
  constexpr dim3(unsigned x = 1) : x(x) {}
  unsigned x;  ///< backlit's grids and blocks have one dimension.
};

inline dim3 threadIdx, blockIdx, blockDim, gridDim;

template <class T>
struct alignas(2 * sizeof(T)) EmulatedPair {
  T x, y;
};

template <class T>
struct alignas(4 * sizeof(T)) EmulatedQuadruple {
  T x, y, z, w;
};

using float2 = EmulatedPair<float>;
using int2 = EmulatedPair<int>;
using uint2 = EmulatedPair<unsigned>;
using float4 = EmulatedQuadruple<float>;
using int4 = EmulatedQuadruple<int>;
using uint4 = EmulatedQuadruple<unsigned>;

inline float2 make_float2(float x, float y) { return {x, y}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

// Barriers and collectives. Each notes where it was called, to detect threads that diverge.

#define CALL_SITE const emulated_cuda::Site& site = emulated_cuda::Site::current()

namespace emulated_cuda {

inline int lane() { return static_cast<int>(threadIdx.x % kWarpSize); }

template <class T>
std::uint64_t to_word(T value) {
  static_assert(std::is_arithmetic_v<T>);
  std::uint64_t word = 0;
  std::memcpy(&word, &value, sizeof(T));
  return word;
}

/// The `value` of lane `source`, or the caller's own if there is no such lane.
template <class T>
T shuffle(unsigned mask, T value, int source, const Site& site) {
  const Exchange& lanes = exchange(mask, to_word(value), site);
  if (source >= 0 && source < kWarpSize) std::memcpy(&value, &lanes.values[source], sizeof(T));
  return value;
}

}  // namespace emulated_cuda

inline void __syncthreads(CALL_SITE) { emulated_cuda::barrier(false, site); }
inline int __syncthreads_count(int vote, CALL_SITE) {
  return emulated_cuda::barrier(vote != 0, site).votes;
}
inline int __syncthreads_or(int vote, CALL_SITE) { return __syncthreads_count(vote, site) > 0; }
inline int __syncthreads_and(int vote, CALL_SITE) { return __syncthreads_count(!vote, site) == 0; }

inline void __syncwarp(unsigned mask = ~0U, CALL_SITE) { emulated_cuda::exchange(mask, 0, site); }
inline unsigned __ballot_sync(unsigned mask, int vote, CALL_SITE) {
  return emulated_cuda::exchange(mask, vote != 0, site).nonzero;
}
inline int __any_sync(unsigned mask, int vote, CALL_SITE) {
  return __ballot_sync(mask, vote, site) != 0;
}
inline int __all_sync(unsigned mask, int vote, CALL_SITE) {
  return __ballot_sync(mask, vote, site) == mask;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32, CALL_SITE) {
  const int first = emulated_cuda::lane() & -width;
  return emulated_cuda::shuffle(mask, value, first + (source & (width - 1)), site);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped, CALL_SITE) {
  return emulated_cuda::shuffle(mask, value, emulated_cuda::lane() ^ flipped, site);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance, CALL_SITE) {
  return emulated_cuda::shuffle(mask, value, emulated_cuda::lane() - distance, site);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance, CALL_SITE) {
  return emulated_cuda::shuffle(mask, value, emulated_cuda::lane() + distance, site);
}

template <class T>
unsigned __match_any_sync(unsigned mask, T value, CALL_SITE) {
  const std::uint64_t word = emulated_cuda::to_word(value);
  const auto& values = emulated_cuda::exchange(mask, word, site).values;
  unsigned same = 0;
  for (unsigned lane = 0; lane < values.size(); ++lane)
    same |= unsigned{values[lane] == word} << lane;
  return same;
}

#undef CALL_SITE

// One thread runs at a time, so memory needs no protection.

inline void __threadfence() {}
inline void __threadfence_block() {}
[[noreturn]] inline void __trap() { emulated_cuda::fail("trapped"); }

template <class T>
T __ldg(const T* address) {
  return *address;
}
template <class T>
T __ldcg(const T* address) {
  return *address;
}
template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, *address + value);
}
template <class T>
T atomicOr(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, *address | value);
}
template <class T>
T atomicAnd(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, *address & value);
}
template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return std::exchange(*address, *address == expected ? value : *address);
}

// Arithmetic.

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __popcll(unsigned long long bits) { return std::popcount(bits); }
inline int __clz(int bits) { return std::countl_zero(static_cast<unsigned>(bits)); }
inline int __clzll(long long bits) { return std::countl_zero(static_cast<std::uint64_t>(bits)); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline int __float_as_int(float x) { return std::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float x) { return 1 / std::sqrt(x); }
