#include "mesh/antialias/edge_mask_cuda.cuh"
#include "mesh/antialias/passes.h"

namespace backlit::mesh {

void fill_topology(Cuda& cuda, const Triangles& triangles, const Adjacency& result) {
  run_topology_passes(cuda, triangles, result);
}

BACKLIT_FOR_EACH_ANTIALIAS_PASS(Cuda, float);
BACKLIT_FOR_EACH_ANTIALIAS_PASS(Cuda, double);

}  // namespace backlit::mesh
