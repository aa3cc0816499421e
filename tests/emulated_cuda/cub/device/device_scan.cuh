// A stand-in for CUB's prefix sum.
#pragma once

#include "cuda_runtime.h"

namespace cub {

struct DeviceScan {
  template <class T>
  static cudaError_t ExclusiveSum(void* scratch, std::size_t& scratch_bytes, const T* terms,
                                  T* sums, std::int64_t count, cudaStream_t /*stream*/) {
    scratch_bytes = 1;
    if (scratch == nullptr) return cudaSuccess;
    T sum = 0;
    for (std::int64_t i = 0; i < count; ++i) sums[i] = std::exchange(sum, sum + terms[i]);
    return cudaSuccess;
  }
};

}  // namespace cub
