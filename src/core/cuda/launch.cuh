// Starting kernels on the context's stream.
#pragma once

#include <cuda_runtime.h>

#include "core/backend.h"
#include "core/scalar.h"

namespace backlit {

/// Throws unless `status` is success.
void check_cuda(cudaError_t status);

inline cudaStream_t stream_of(const Context& context) {
  return static_cast<cudaStream_t>(context.stream);
}

/// The stream, with all that the next piece of work may rely on already in it.
inline cudaStream_t stream_of(const Cuda& cuda) {
  cuda.start_fills();
  return stream_of(cuda.context());
}

/// Grids are one-dimensional, since CUDA limits the other two dimensions to 65,535.
struct Grid {
  int64_t blocks;
  int threads;
  std::size_t shared_bytes = 0;
};

/// The dynamic shared memory to launch a kernel with. For benchmarks, `BACKLIT_SHARED_KIB` in the
/// environment pads it until no more blocks fit in a multiprocessor than would in so many KiB.
std::size_t imitating(const void* kernel, std::size_t shared_bytes);

template <class... Parameters>
std::size_t imitating(void (*kernel)(Parameters...), std::size_t shared_bytes) {
  return imitating(reinterpret_cast<const void*>(kernel), shared_bytes);
}

/// An empty grid is valid, and does nothing.
template <class... Parameters, class... Arguments>
void launch(const Cuda& cuda, void (*kernel)(Parameters...), const Grid& grid,
            const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  if (grid.blocks > std::numeric_limits<int32_t>::max()) {
    throw Error("the work needs more than 2^31 thread blocks; split the batch");
  }
  const std::size_t shared_bytes = imitating(kernel, grid.shared_bytes);
  if (shared_bytes > 48 * 1024 || shared_bytes > grid.shared_bytes) {
    check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    static_cast<int>(shared_bytes)));
  }
  const cudaLaunchConfig_t config{dim3(grid.blocks), dim3(grid.threads), shared_bytes,
                                  stream_of(cuda)};
  check_cuda(cudaLaunchKernelEx(&config, kernel, arguments...));
}

/// The block's `Grid::shared_bytes` of shared memory.
template <class T>
BACKLIT_DEVICE T* dynamic_shared() {
  extern __shared__ __align__(16) unsigned char block_memory[];
  return reinterpret_cast<T*>(block_memory);
}

/// A pointer to global memory, which the compiler would otherwise work out again at every use.
template <class T>
BACKLIT_DEVICE T* in_register(T* pointer) {
#if defined(__CUDA_ARCH__)
  asm volatile("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
#endif
  return pointer;
}

BACKLIT_DEVICE int64_t global_thread() {
  return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

template <class Body>
__global__ void for_each_kernel(int64_t count, const Body body) {
  const int64_t i = global_thread();
  if (i < count) body(i);
}

/// Calls `body(i)` for each i in [0, count), a thread each. The CPU has the same function.
template <class Body>
void for_each(const Cuda& cuda, int64_t count, const Body& body) {
  constexpr int kThreads = 256;
  launch(cuda, for_each_kernel<Body>, {divide_up(count, kThreads), kThreads}, count, body);
}

}  // namespace backlit
