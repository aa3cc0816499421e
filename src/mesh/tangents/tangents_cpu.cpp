#include "mesh/antialias/edge_mask_cpu.h"
#include "mesh/tangents/tangents.h"

namespace backlit::mesh {

BACKLIT_FOR_EACH_TANGENT_PASS(Cpu, float);
BACKLIT_FOR_EACH_TANGENT_PASS(Cpu, double);

}  // namespace backlit::mesh
