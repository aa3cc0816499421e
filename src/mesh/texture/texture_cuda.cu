#include "mesh/pixels_cuda.cuh"
#include "mesh/texture/texture.h"

namespace backlit::mesh {

BACKLIT_FOR_EACH_SAMPLER(Cuda, SampleTexture);
BACKLIT_FOR_EACH_SAMPLER(Cuda, SampleTextureBackward);

}  // namespace backlit::mesh
