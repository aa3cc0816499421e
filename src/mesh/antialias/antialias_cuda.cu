#include "mesh/antialias/marks_cuda.cuh"
#include "mesh/antialias/passes.h"

namespace backlit::mesh {

void fill_topology(Cuda& cuda, const Triangles& triangles, Across across, int32_t* topology) {
  run_topology_passes(cuda, triangles, across, topology);
}

BACKLIT_FOR_EACH_ANTIALIAS_PASS(Cuda, float);
BACKLIT_FOR_EACH_ANTIALIAS_PASS(Cuda, double);

}  // namespace backlit::mesh
