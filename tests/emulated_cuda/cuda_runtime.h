// A stand-in for the part of CUDA that backlit uses, so that its CUDA schedules can run, and be
// debugged, on a CPU. It checks their logic: indexing, barriers, collectives and scratch memory. It
// says nothing of speed, of races between blocks, or of code under `__CUDA_ARCH__`.
#pragma once

#include <cstddef>

#include "block.h"
#include "intrinsics.h"

#define __global__
#define __host__
#define __device__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define BACKLIT_DEVICE inline

// Blocks take turns on one thread, so they can all use the same variable.
#define __shared__ thread_local

namespace emulated_cuda {

inline constexpr std::size_t kMaxSharedBytes = std::size_t{64} << 10;  ///< That of sm_75.

/// Fills new memory. As a float it is NaN, and as an integer it is far out of range.
inline constexpr int kPoison = 0xff;

}  // namespace emulated_cuda

enum cudaError_t {
  cudaSuccess,
  cudaErrorInsufficientDriver,
  cudaErrorInvalidValue,
  cudaErrorLaunchFailure,
  cudaErrorMemoryAllocation,
  cudaErrorNoKernelImageForDevice,
};
enum cudaDeviceAttr {
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaDevAttrMaxSharedMemoryPerMultiprocessor,
  cudaDevAttrMultiProcessorCount,
};
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
enum cudaMemcpyKind { cudaMemcpyDeviceToDevice };

using cudaStream_t = struct CUstream_st*;

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
};

cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t status);

cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);

/// The memory is poisoned, and freeing it aborts if a kernel wrote just outside it.
cudaError_t cudaMallocAsync(void** memory, std::size_t bytes, cudaStream_t stream);
cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream);
cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);

namespace emulated_cuda {
cudaError_t launch(const cudaLaunchConfig_t& config, const std::function<void()>& thread);
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* /*kernel*/, cudaFuncAttribute /*attribute*/,
                                 int /*value*/) {
  return cudaSuccess;
}

struct cudaFuncAttributes {
  std::size_t sharedSizeBytes;
};

inline cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* /*attributes*/,
                                         const void* /*kernel*/) {
  return cudaSuccess;
}

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel* /*kernel*/,
                                                          int /*threads*/, std::size_t /*bytes*/) {
  *blocks = 2;
  return cudaSuccess;
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  static_assert((0 + ... + sizeof(Parameters)) <= 4096, "CUDA 12.0 limits parameters to 4 KiB");
  return emulated_cuda::launch(*config, [&] { kernel(arguments...); });
}
