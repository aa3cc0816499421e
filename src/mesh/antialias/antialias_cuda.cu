#include "mesh/antialias/edge_mask_cuda.cuh"
#include "mesh/antialias/passes.h"

namespace backlit::mesh {

void fill_topology(Cuda& cuda, const Triangles& triangles, const Adjacency& result) {
  run_topology_passes(cuda, triangles, result);
}

template <class Real>
void weld(Cuda& cuda, const Array& rows, const Triangles& triangles, int32_t* welded) {
  run_weld_passes<Real>(cuda, rows, triangles, welded);
}

BACKLIT_FOR_EACH_ANTIALIAS_PASS(Cuda, float);
BACKLIT_FOR_EACH_ANTIALIAS_PASS(Cuda, double);

}  // namespace backlit::mesh
