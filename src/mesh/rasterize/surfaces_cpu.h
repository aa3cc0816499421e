// The per-pixel half of `rasterize` on the CPU, once each pixel's triangle is known.
#pragma once

#include "mesh/pixels_cpu.h"
#include "mesh/rasterize/rasterize.h"

namespace backlit::mesh {

/// Writes all but the layer. `triangles` are those of the run's pixels, each drawable or -1.
template <class Real>
void write_run(const Geometry<Real>& geometry, const RasterWriter<Real>& writer, Run run,
               const int* triangles);

}  // namespace backlit::mesh
