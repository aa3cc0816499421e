// What lets one function compile for both the host and a CUDA device.
#pragma once

#include <cstdint>

#if defined(__CUDACC__)
#define BACKLIT_HD __host__ __device__ __forceinline__
#define BACKLIT_HD_COLD __host__ __device__ __noinline__ inline
#define BACKLIT_DEVICE __device__ __forceinline__
#elif defined(_MSC_VER)
#define BACKLIT_HD __forceinline
#define BACKLIT_HD_COLD __declspec(noinline) inline
#else
#define BACKLIT_HD __attribute__((always_inline)) inline
#define BACKLIT_HD_COLD __attribute__((noinline)) inline
#endif

// Loops over small arrays must be unrolled for the arrays to stay in registers.
#if defined(__CUDA_ARCH__)
#define BACKLIT_UNROLL _Pragma("unroll")
#elif defined(__GNUC__) && !defined(__CUDACC__)
#define BACKLIT_UNROLL _Pragma("GCC unroll 16")
#else
#define BACKLIT_UNROLL
#endif

// For loops of a few rounds, whose unrolled form would cost more to enter than it saves, and for
// short ones that the CPU's vectoriser must see whole.
#if defined(__CUDA_ARCH__)
#define BACKLIT_DO_NOT_UNROLL _Pragma("unroll 1")
#elif defined(__GNUC__) && !defined(__CUDACC__)
#define BACKLIT_DO_NOT_UNROLL _Pragma("GCC unroll 1")
#else
#define BACKLIT_DO_NOT_UNROLL
#endif

// For a hot loop on a GPU, whose running values then alternate between registers without moves.
#if defined(__CUDA_ARCH__)
#define BACKLIT_PRAGMA(text) _Pragma(#text)
#define BACKLIT_UNROLL_BY(rounds) BACKLIT_PRAGMA(unroll(rounds))
#else
#define BACKLIT_UNROLL_BY(rounds)
#endif

namespace backlit {

using std::int32_t;
using std::int64_t;
using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

}  // namespace backlit
