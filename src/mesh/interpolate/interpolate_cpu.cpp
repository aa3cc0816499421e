// A run of pixels goes through each buffer in turn, so that choices about its layout stay out of
// the loops. After the first, the raster and the triangles are in the nearest cache.
#include "mesh/interpolate/interpolate.h"
#include "mesh/pixels_cpu.h"

namespace backlit::mesh {
namespace {

/// Calls `loop.template operator()<Width>(look_up, buffer)` on copies. Where they have the usual
/// layout, of one group in float32, the compiler can see that, and whether there are derivatives.
template <class Real, class AnyBuffer, class Loop>
void with_layout(const RasterLookup<Real>& look_up, const AnyBuffer& buffer, const Loop& loop) {
  buffer.attributes.with_width([&](auto width) {
    const auto run = [&]<bool kUsual, bool kDerivatives>() {
      vectorized([&] {
        RasterLookup<Real> local_look_up = look_up;
        AnyBuffer local = buffer;
        if constexpr (kUsual) {
          local.attributes.groups = 1;
          local.attributes.dtype = Dtype::Float32;
        }
        if constexpr (!kDerivatives) {
          local_look_up.derivatives = nullptr;
          local.drop_derivatives();
        }
        loop.template operator()<decltype(width)::value>(local_look_up, local);
      });
    };
    if constexpr (sizeof(Real) == 4) {
      if (buffer.attributes.groups == 1 && buffer.attributes.dtype == Dtype::Float32) {
        if (look_up.derivatives == nullptr) return run.template operator()<true, false>();
        return run.template operator()<true, true>();
      }
    }
    run.template operator()<false, true>();
  });
}

}  // namespace

template <class Real>
void visit(const Interpolate<Real>& body, Run run) {
  for (int b = 0; b < body.buffer_count; ++b) {
    with_layout(body.look_up, body.buffers[b],
                [run]<int N>(const auto& look_up, const auto& buffer) {
                  const Run pixels = run;
                  for (int i = 0; i < pixels.count; ++i)
                    buffer.template write_groups<N>(pixels[i], look_up(pixels[i]));
                });
  }
}

template <class Real>
void visit(const InterpolateBackward<Real>& body, Run run) {
  Weights<Real> grad_weights[kBatchSize]{};
  for (int b = 0; b < body.buffer_count; ++b) {
    with_layout(body.look_up, body.buffers[b], [&]<int N>(const auto& look_up, const auto& buffer) {
      const Run pixels = run;
      for (int i = 0; i < pixels.count; ++i) {
        const Shown<Real> shown = look_up(pixels[i]);
        if (shown.triangle < 0) continue;
        buffer.template write_groups_backward<N>(pixels[i], shown, SingleLane{}, grad_weights[i]);
      }
    });
  }
  for (int i = 0; i < run.count; ++i) body.store(run[i], grad_weights[i]);
}

template void for_each_pixel(Cpu&, const Extent&, const Interpolate<float>&);
template void for_each_pixel(Cpu&, const Extent&, const Interpolate<double>&);
template void for_each_pixel(Cpu&, const Extent&, const InterpolateBackward<float>&);
template void for_each_pixel(Cpu&, const Extent&, const InterpolateBackward<double>&);

}  // namespace backlit::mesh
