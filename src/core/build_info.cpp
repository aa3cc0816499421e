#include "backlit/build_info.h"

#include "core/parallel.h"

namespace backlit {

BuildInfo build_info() {
  return {.version = BACKLIT_VERSION,
          .cpu_instructions = has_avx2() ? "avx2" : "portable",
          .cuda_version = BACKLIT_CUDA_VERSION,
          .cuda_architectures = BACKLIT_CUDA_ARCHITECTURES};
}

#if !BACKLIT_WITH_CUDA
std::string why_no_cuda(int /*device_index*/) {
  return "backlit was built without CUDA; put the CUDA toolkit's nvcc on PATH and reinstall it "
         "with "
         "`pip install --force-reinstall --no-deps --no-cache-dir -C cmake.define.BACKLIT_CUDA=ON`";
}
#endif

}  // namespace backlit
