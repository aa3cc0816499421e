#include <string>

#include "core/cuda/launch.cuh"

namespace backlit {

void check_cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clear it, or the next call would be blamed.
  std::string message = std::string("CUDA: ") + cudaGetErrorString(status);
  if (status == cudaErrorNoKernelImageForDevice) {
    message += ". backlit was built for the architectures " + build_info().cuda_architectures +
               "; reinstall it with CUDAARCHS=native";
  }
  throw Error(message);
}

std::string why_no_cuda() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return {};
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

void* Cuda::allocate(std::size_t bytes) {
  if (context().allocate) return context().allocate(bytes);
  void* memory = nullptr;
  check_cuda(cudaMallocAsync(&memory, bytes, stream_of(context())));
  return owned_.emplace_back(memory);
}

}  // namespace backlit
