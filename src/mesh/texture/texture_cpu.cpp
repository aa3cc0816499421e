#include "mesh/pixels_cpu.h"
#include "mesh/texture/texture.h"

namespace backlit::mesh {

BACKLIT_FOR_EACH_SAMPLER(Cpu, SampleTexture);
BACKLIT_FOR_EACH_SAMPLER(Cpu, SampleTextureBackward);

}  // namespace backlit::mesh
