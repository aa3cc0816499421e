#include "mesh/antialias/edge_mask_cuda.cuh"
#include "mesh/shade/antialiased.h"
#include "mesh/shade/sides.h"

namespace backlit::mesh {

BACKLIT_FOR_EACH_SHADER(Cuda);
BACKLIT_FOR_EACH_SIDES_PASS(Cuda, float);
BACKLIT_FOR_EACH_SIDES_PASS(Cuda, double);

}  // namespace backlit::mesh
