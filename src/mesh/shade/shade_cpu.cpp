#include "mesh/antialias/edge_mask_cpu.h"
#include "mesh/shade/antialiased.h"
#include "mesh/shade/sides.h"

namespace backlit::mesh {

BACKLIT_FOR_EACH_SHADER(Cpu);
BACKLIT_FOR_EACH_SIDES_PASS(Cpu, float);
BACKLIT_FOR_EACH_SIDES_PASS(Cpu, double);

}  // namespace backlit::mesh
