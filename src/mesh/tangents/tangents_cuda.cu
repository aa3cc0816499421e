#include "mesh/antialias/edge_mask_cuda.cuh"
#include "mesh/tangents/tangents.h"

namespace backlit::mesh {

BACKLIT_FOR_EACH_TANGENT_PASS(Cuda, float);
BACKLIT_FOR_EACH_TANGENT_PASS(Cuda, double);

}  // namespace backlit::mesh
