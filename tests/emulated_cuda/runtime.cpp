#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "cuda_runtime.h"

namespace {

// An allocation is its size, a guard, the caller's bytes and another guard.
constexpr std::size_t kGuardBytes = 4096;
constexpr std::size_t kHeaderBytes = 16 + kGuardBytes;
constexpr unsigned char kGuard = 0xa5;

thread_local cudaError_t last_status = cudaSuccess;
thread_local std::string last_reason;

cudaError_t report(cudaError_t status, std::string reason) {
  last_reason = std::move(reason);
  return last_status = status;
}

bool is_intact(const unsigned char* guard) {
  return std::all_of(guard, guard + kGuardBytes, [](unsigned char byte) { return byte == kGuard; });
}

}  // namespace

cudaError_t cudaGetLastError() { return std::exchange(last_status, cudaSuccess); }
const char* cudaGetErrorString(cudaError_t /*status*/) { return last_reason.c_str(); }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int /*device*/) { return cudaSuccess; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
      *value = 7;
      break;
    case cudaDevAttrComputeCapabilityMinor:
      *value = 5;
      break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      *value = emulated_cuda::kMaxSharedBytes;
      break;
    case cudaDevAttrMultiProcessorCount:
      *value = 2;
      break;
  }
  return cudaSuccess;
}

cudaError_t cudaMallocAsync(void** memory, std::size_t bytes, cudaStream_t /*stream*/) {
  auto* const start = static_cast<unsigned char*>(std::malloc(kHeaderBytes + bytes + kGuardBytes));
  if (start == nullptr) return report(cudaErrorMemoryAllocation, "out of memory");
  unsigned char* const data = start + kHeaderBytes;
  std::memcpy(start, &bytes, sizeof(bytes));
  std::memset(data - kGuardBytes, kGuard, kGuardBytes);
  std::memset(data, emulated_cuda::kPoison, bytes);
  std::memset(data + bytes, kGuard, kGuardBytes);
  *memory = data;
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t /*stream*/) {
  auto* const data = static_cast<unsigned char*>(memory);
  std::size_t bytes = 0;
  std::memcpy(&bytes, data - kHeaderBytes, sizeof(bytes));
  if (!is_intact(data - kGuardBytes) || !is_intact(data + bytes)) {
    std::fprintf(stderr, "emulated CUDA: a kernel wrote outside %zu bytes of scratch\n", bytes);
    std::abort();
  }
  std::free(data - kHeaderBytes);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t bytes, cudaStream_t /*stream*/) {
  std::memset(to, byte, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t /*stream*/) {
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

cudaError_t emulated_cuda::launch(const cudaLaunchConfig_t& config,
                                  const std::function<void()>& thread) {
  const unsigned threads = config.blockDim.x;
  if (threads == 0 || threads > 1024 || config.dynamicSmemBytes > kMaxSharedBytes) {
    return report(cudaErrorInvalidValue, "a block has 1 to 1024 threads and at most 64 KiB");
  }
  std::string failure = run_grid(config.gridDim.x, threads, config.dynamicSmemBytes, thread);
  return failure.empty() ? cudaSuccess : report(cudaErrorLaunchFailure, std::move(failure));
}
