#include "mesh/antialias/marks_cpu.h"
#include "mesh/antialias/passes.h"

namespace backlit::mesh {

void fill_topology(Cpu& cpu, const Triangles& triangles, Across across, int32_t* topology) {
  run_topology_passes(cpu, triangles, across, topology);
}

BACKLIT_FOR_EACH_ANTIALIAS_PASS(Cpu, float);
BACKLIT_FOR_EACH_ANTIALIAS_PASS(Cpu, double);

}  // namespace backlit::mesh
