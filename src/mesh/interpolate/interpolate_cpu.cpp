#include "mesh/interpolate/interpolate.h"
#include "mesh/pixels_cpu.h"

namespace backlit::mesh {

template void for_each_pixel(Cpu&, const Extent&, const Interpolate<float>&);
template void for_each_pixel(Cpu&, const Extent&, const Interpolate<double>&);
template void for_each_pixel(Cpu&, const Extent&, const InterpolateBackward<float>&);
template void for_each_pixel(Cpu&, const Extent&, const InterpolateBackward<double>&);

}  // namespace backlit::mesh
