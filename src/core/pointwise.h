// Runs work whose schedule is the same on both back ends: `work.run(backend)`, made of `for_each`.
#pragma once

#include "core/parallel.h"

namespace backlit {

template <class Work>
void run_pointwise(Cpu& cpu, const Work& work) {
  work.run(cpu);
}

/// Only a CUDA compiler can instantiate this: see cuda/pointwise.cuh.
template <class Work>
void run_pointwise(Cuda& cuda, const Work& work);

}  // namespace backlit
