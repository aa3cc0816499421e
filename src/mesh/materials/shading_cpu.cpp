#include "mesh/materials/passes.h"
#include "mesh/pixels_cpu.h"

namespace backlit::mesh {

BACKLIT_FOR_EACH_SHADING_PASS(Cpu, float);
BACKLIT_FOR_EACH_SHADING_PASS(Cpu, double);

}  // namespace backlit::mesh
