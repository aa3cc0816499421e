// Which GPUs the compiled kernels run on.
#pragma once

#include <sstream>
#include <string>

namespace backlit {

/// The oldest compute capability that is supported, written as in `sm_75`.
inline constexpr int kOldestCapability = 75;

/// Whether a build for `architectures`, as `BuildInfo` lists them, runs on a GPU of `capability`.
/// PTX serves every later GPU, and machine code the later ones of its own generation.
inline bool runs_on(const std::string& architectures, int capability) {
  std::istringstream entries(architectures);
  for (std::string entry; std::getline(entries, entry, ',');) {
    int built = 0;
    std::string suffix;
    std::istringstream(entry) >> built >> suffix;
    const bool one_gpu = suffix.starts_with('a');
    const bool one_generation = suffix.starts_with('f') || suffix.ends_with("-real");
    const int newest = one_gpu ? built : one_generation ? built / 10 * 10 + 9 : capability;
    if (built <= capability && capability <= newest) return true;
  }
  return false;
}

/// Why such a build cannot run on that GPU and what to do about it; empty if it can.
inline std::string why_not_on(const std::string& architectures, int capability) {
  if (runs_on(architectures, capability)) return {};
  const std::string gpu = "the GPU is sm_" + std::to_string(capability);
  if (capability < kOldestCapability) {
    return gpu + ", which is too old: backlit needs sm_" + std::to_string(kOldestCapability) +
           " (RTX 20, GTX 16, T4) or later";
  }
  return gpu + ", but backlit was built for the architectures " + architectures +
         "; reinstall it with CUDAARCHS=native";
}

}  // namespace backlit
