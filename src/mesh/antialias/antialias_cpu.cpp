#include "mesh/antialias/edge_mask_cpu.h"
#include "mesh/antialias/passes.h"

namespace backlit::mesh {

void fill_topology(Cpu& cpu, const Triangles& triangles, const Adjacency& result) {
  run_topology_passes(cpu, triangles, result);
}

template <class Real>
void weld(Cpu& cpu, const Array& rows, const Triangles& triangles, int32_t* welded) {
  run_weld_passes<Real>(cpu, rows, triangles, welded);
}

BACKLIT_FOR_EACH_ANTIALIAS_PASS(Cpu, float);
BACKLIT_FOR_EACH_ANTIALIAS_PASS(Cpu, double);

}  // namespace backlit::mesh
