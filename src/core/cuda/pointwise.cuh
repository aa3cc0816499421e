// The CUDA half of core/pointwise.h, for a .cu file to instantiate.
#pragma once

#include "core/cuda/launch.cuh"
#include "core/pointwise.h"

namespace backlit {

template <class Work>
void run_pointwise(Cuda& cuda, const Work& work) {
  work.run(cuda);
}

}  // namespace backlit
