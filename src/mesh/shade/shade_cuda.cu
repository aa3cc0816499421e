#include "mesh/antialias/edge_mask_cuda.cuh"
#include "mesh/shade/antialiased.h"

namespace backlit::mesh {

BACKLIT_FOR_EACH_SHADER(Cuda);

}  // namespace backlit::mesh
