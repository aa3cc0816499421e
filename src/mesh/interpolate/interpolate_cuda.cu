#include "mesh/interpolate/interpolate.h"
#include "mesh/pixels_cuda.cuh"

namespace backlit::mesh {

template void for_each_pixel(Cuda&, const Extent&, const Interpolate<float>&);
template void for_each_pixel(Cuda&, const Extent&, const Interpolate<double>&);
template void for_each_pixel(Cuda&, const Extent&, const InterpolateBackward<float>&);
template void for_each_pixel(Cuda&, const Extent&, const InterpolateBackward<double>&);

}  // namespace backlit::mesh
