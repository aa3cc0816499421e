#include "mesh/antialias/marks_cuda.cuh"
#include "mesh/shade/antialiased.h"

namespace backlit::mesh {

BACKLIT_FOR_EACH_SHADER(Cuda);

}  // namespace backlit::mesh
