#include "mesh/pixels_cpu.h"
#include "mesh/texture/texture.h"

namespace backlit::mesh {

BACKLIT_FOR_EACH_SAMPLER(Cpu, SampleTexture, false);
BACKLIT_FOR_EACH_SAMPLER(Cpu, SampleTextureBackward, false);
BACKLIT_FOR_EACH_SAMPLER(Cpu, SampleTexture, true);
BACKLIT_FOR_EACH_SAMPLER(Cpu, SampleTextureBackward, true);

}  // namespace backlit::mesh
