#include "mesh/pixels_cpu.h"
#include "mesh/shade/shade.h"

namespace backlit::mesh {

template void for_each_pixel(Cpu&, const Extent&, const ShadeColors<float>&);
template void for_each_pixel(Cpu&, const Extent&, const ShadeColors<double>&);
template void for_each_pixel(Cpu&, const Extent&, const ShadeColorsBackward<float>&);
template void for_each_pixel(Cpu&, const Extent&, const ShadeColorsBackward<double>&);
BACKLIT_FOR_EACH_SAMPLER(Cpu, ShadeTexture, false);
BACKLIT_FOR_EACH_SAMPLER(Cpu, ShadeTextureBackward, false);

}  // namespace backlit::mesh
