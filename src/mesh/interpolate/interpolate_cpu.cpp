// A run of pixels goes through each buffer in turn, so that the choice of the groups' width stays
// out of the loops. After the first, the raster and the triangles are in the nearest cache.
#include "mesh/interpolate/interpolate.h"
#include "mesh/pixels_cpu.h"

namespace backlit::mesh {

template <class Real>
void visit(const Interpolate<Real>& body, Run run) {
  for (int b = 0; b < body.buffer_count; ++b) {
    body.buffers[b].attributes.with_width([&](auto width) {
      vectorized([&] {
        const RasterLookup<Real> look_up = body.look_up;
        const Buffer<Real> buffer = body.buffers[b];
        for (int i = 0; i < run.count; ++i) {
          buffer.template write_groups<decltype(width)::value>(run[i], look_up(run[i]));
        }
      });
    });
  }
}

template <class Real>
void visit(const InterpolateBackward<Real>& body, Run run) {
  Weights<Real> grad_weights[kBatchSize]{};
  for (int b = 0; b < body.buffer_count; ++b) {
    body.buffers[b].attributes.with_width([&](auto width) {
      vectorized([&] {
        const RasterLookup<Real> look_up = body.look_up;
        const BufferBackward<Real> buffer = body.buffers[b];
        for (int i = 0; i < run.count; ++i) {
          const Shown<Real> shown = look_up(run[i]);
          if (shown.triangle < 0) continue;
          buffer.template write_groups_backward<decltype(width)::value>(run[i], shown, SingleLane{},
                                                                        grad_weights[i]);
        }
      });
    });
  }
  for (int i = 0; i < run.count; ++i) body.store(run[i], grad_weights[i]);
}

template void for_each_pixel(Cpu&, const Extent&, const Interpolate<float>&);
template void for_each_pixel(Cpu&, const Extent&, const Interpolate<double>&);
template void for_each_pixel(Cpu&, const Extent&, const InterpolateBackward<float>&);
template void for_each_pixel(Cpu&, const Extent&, const InterpolateBackward<double>&);

}  // namespace backlit::mesh
