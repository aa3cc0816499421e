#include "mesh/antialias/edge_mask_cpu.h"
#include "mesh/shade/antialiased.h"

namespace backlit::mesh {

BACKLIT_FOR_EACH_SHADER(Cpu);

}  // namespace backlit::mesh
