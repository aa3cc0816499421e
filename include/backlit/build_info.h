// What this build of the library can do.
#pragma once

#include <string>

namespace backlit {

struct BuildInfo {
  std::string version;
  std::string cpu_instructions;    ///< The instruction set chosen for this processor.
  std::string cuda_version;        ///< Empty in a CPU-only build.
  std::string cuda_architectures;  ///< As CMake lists them, such as "75-real,80-real,90".
};

BuildInfo build_info();

/// Why that CUDA device cannot be used and what to do about it; empty if it can be.
std::string why_no_cuda(int device_index = 0);

}  // namespace backlit
