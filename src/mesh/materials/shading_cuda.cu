#include "mesh/materials/passes.h"
#include "mesh/pixels_cuda.cuh"

namespace backlit::mesh {

BACKLIT_FOR_EACH_SHADING_PASS(Cuda, float);
BACKLIT_FOR_EACH_SHADING_PASS(Cuda, double);

}  // namespace backlit::mesh
