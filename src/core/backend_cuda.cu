#include <cstdlib>
#include <string>

#include "core/cuda/architectures.h"
#include "core/cuda/launch.cuh"

namespace backlit {
namespace {

/// Asks for attributes alone: loading a kernel to try it would create a context on the device.
std::string why_no_kernels(int device) {
  int major = 0;
  int minor = 0;
  check_cuda(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
  check_cuda(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device));
  return why_not_on(build_info().cuda_architectures, 10 * major + minor);
}

/// The shared memory of the multiprocessor to imitate, or 0.
std::size_t imitated_bytes() {
  static const char* const setting = std::getenv("BACKLIT_SHARED_KIB");
  return setting == nullptr ? 0 : std::strtoul(setting, nullptr, 10) * 1024;
}

/// What the driver keeps of each block's shared memory.
constexpr std::size_t kReservedBytes = 1024;

}  // namespace

void check_cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clear it, or the next call would be blamed.
  std::string message = std::string("CUDA: ") + cudaGetErrorString(status);
  if (int device = 0;
      status == cudaErrorNoKernelImageForDevice && cudaGetDevice(&device) == cudaSuccess) {
    message += "; " + why_no_kernels(device);
  }
  throw Error(message);
}

std::size_t imitating(const void* kernel, std::size_t shared_bytes) {
  if (imitated_bytes() == 0) return shared_bytes;
  int device = 0;
  int whole = 0;
  cudaFuncAttributes attributes{};
  check_cuda(cudaGetDevice(&device));
  check_cuda(cudaDeviceGetAttribute(&whole, cudaDevAttrMaxSharedMemoryPerMultiprocessor, device));
  check_cuda(cudaFuncGetAttributes(&attributes, kernel));
  const std::size_t fixed = attributes.sharedSizeBytes + kReservedBytes;
  const std::size_t blocks = imitated_bytes() / (fixed + shared_bytes);
  if (blocks == 0 || blocks >= 32) return shared_bytes;
  // The driver hands out multiples of 128 bytes.
  return max(whole / blocks / 128 * 128, fixed + shared_bytes) - fixed;
}

std::string why_no_cuda(int device_index) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) {
    if (0 <= device_index && device_index < count) return why_no_kernels(device_index);
    return "there are only " + std::to_string(count) + " CUDA devices";
  }
  cudaGetLastError();
  if (status == cudaErrorInsufficientDriver) {
    return "there is no NVIDIA driver, or it is too old for CUDA " + build_info().cuda_version +
           "; install a newer driver, or reinstall backlit with an older nvcc on PATH";
  }
  return std::string("no GPU can be reached (") + cudaGetErrorString(status) +
         "); check nvidia-smi and CUDA_VISIBLE_DEVICES";
}

Cuda::Cuda(const Context& context) : Backend(context) {
  if (cudaGetDevice(&previous_device_) != cudaSuccess) {
    throw Error("CUDA cannot be used: " + why_no_cuda());
  }
  if (previous_device_ != context.device_index) check_cuda(cudaSetDevice(context.device_index));
}

Cuda::~Cuda() {
  for (void* memory : owned_) cudaFreeAsync(memory, stream_of(context()));
  if (previous_device_ != context().device_index) cudaSetDevice(previous_device_);
}

int Cuda::multiprocessors() const {
  int count = 0;
  check_cuda(
      cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, context().device_index));
  return count;
}

std::size_t Cuda::most_shared_bytes() const {
  int bytes = 0;
  check_cuda(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                    context().device_index));
  return imitated_bytes() == 0 ? bytes : min<std::size_t>(bytes, imitated_bytes() - kReservedBytes);
}

void* Cuda::allocate(std::size_t bytes) {
  if (context().allocate) return context().allocate(bytes);
  void* memory = nullptr;
  check_cuda(cudaMallocAsync(&memory, bytes, stream_of(context())));
  return owned_.emplace_back(memory);
}

}  // namespace backlit
