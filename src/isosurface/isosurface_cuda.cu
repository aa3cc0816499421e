#include "core/cuda/pointwise.cuh"
#include "isosurface/isosurface.h"

namespace backlit {

template void run_pointwise(Cuda&, const isosurfaces::BuildIndex<float>&);
template void run_pointwise(Cuda&, const isosurfaces::BuildIndex<double>&);
template void run_pointwise(Cuda&, const isosurfaces::Extract<float>&);
template void run_pointwise(Cuda&, const isosurfaces::Extract<double>&);
template void run_pointwise(Cuda&, const isosurfaces::ExtractBackward<float>&);
template void run_pointwise(Cuda&, const isosurfaces::ExtractBackward<double>&);

}  // namespace backlit
