#include "mesh/pixels_cuda.cuh"
#include "mesh/shade/shade.h"

namespace backlit::mesh {

template void for_each_pixel(Cuda&, const Extent&, const ShadeColors<float>&);
template void for_each_pixel(Cuda&, const Extent&, const ShadeColors<double>&);
template void for_each_pixel(Cuda&, const Extent&, const ShadeColorsBackward<float>&);
template void for_each_pixel(Cuda&, const Extent&, const ShadeColorsBackward<double>&);
BACKLIT_FOR_EACH_SAMPLER(Cuda, ShadeTexture, false);
BACKLIT_FOR_EACH_SAMPLER(Cuda, ShadeTextureBackward, false);

}  // namespace backlit::mesh
