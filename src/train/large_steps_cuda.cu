#include "core/cuda/pointwise.cuh"
#include "train/large_steps.h"

namespace backlit {

template void run_pointwise(Cuda&, const large_steps::Step<float>&);
template void run_pointwise(Cuda&, const large_steps::Step<double>&);

}  // namespace backlit
