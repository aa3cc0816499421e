#include "core/cuda/pointwise.cuh"
#include "harmonics/shade.h"

namespace backlit {

template void run_pointwise(Cuda&, const sh::Shade<float>&);
template void run_pointwise(Cuda&, const sh::Shade<double>&);
template void run_pointwise(Cuda&, const sh::ShadeBackward<float>&);
template void run_pointwise(Cuda&, const sh::ShadeBackward<double>&);

}  // namespace backlit
