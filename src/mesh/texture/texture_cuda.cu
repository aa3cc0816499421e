#include "mesh/pixels_cuda.cuh"
#include "mesh/texture/texture.h"

namespace backlit::mesh {

BACKLIT_FOR_EACH_SAMPLER(Cuda, SampleTexture, false);
BACKLIT_FOR_EACH_SAMPLER(Cuda, SampleTextureBackward, false);
BACKLIT_FOR_EACH_SAMPLER(Cuda, SampleTexture, true);
BACKLIT_FOR_EACH_SAMPLER(Cuda, SampleTextureBackward, true);

}  // namespace backlit::mesh
