// The CUDA schedule of the backward pass. Additive samples may come in any order, so a warp takes a
// box at a time: its rays then stay in the same few cells, and the pose's gradient is summed across
// lanes once. The other kinds of accumulation follow the forward pass.
#include "core/cuda/launch.cuh"
#include "volumes/march/packet.cuh"
#include "volumes/march/scatter.cuh"
#include "volumes/march/tiling.cuh"

namespace backlit::volumes {
namespace {

/// Per multiprocessor. The loop over samples needs the 128 registers that this leaves.
template <class Real>
constexpr int kBlocksAtOnce = sizeof(Real) == 4 ? 4 : 2;

template <class FieldType, class Real, bool kAdditive>
__global__ void __launch_bounds__(Tiling::kThreads, kBlocksAtOnce<Real>)
    march_backward_kernel(const Scene<FieldType> scene, const Tiling tiling,
                          const Adjoint<Real> adjoint) {
  __shared__ BoxList lists[Tiling::kWarps];
  __shared__ Scatter<Real, 4> scatters[Tiling::kWarps];
  Scatter<Real, 4>& scatter = scatters[Tiling::warp()];
  const FieldType& field = scene.field;
  const Absorption<Real> absorption = kAdditive ? Absorption<Real>{0, 1} : scene.absorption;

  const BoxSet<Real> set = scene.boxes_of(tiling.view());
  const int64_t index = tiling.ray();
  Ray<Real> ray = index >= 0 ? scene.rays.load(index, set) : Ray<Real>{};
  RayBackward backward(scene, absorption, adjoint, index, ray);

  const auto add_sample = [&](const Visit<Real>& at, bool active) {
    SampleGradient<Real> gradient;
    gradient.grad_y = {};
    if (active) gradient = backward.sample(at);
    if (adjoint.grad_templates) {
      scatter.add(adjoint.grad_templates, field.template_grid, at.box, gradient.to_template,
                  active);
    }
    if (FieldType::kWarped && adjoint.grad_warps) {
      scatter.add(adjoint.grad_warps, field.warp_grid, at.box, gradient.to_warp, active);
    }
    return gradient.grad_y;
  };
  const auto add_span = [&](BoxId box, const SpanGradient<Real>& span, bool active) {
    if (!adjoint.wants_position) return;
    BoxGradient<Real> gradient{};
    if (active) gradient = backward.split(Box<Real>(set.batch[box]), span);
    if (adjoint.grad_boxes) add_from_warp(adjoint.grad_boxes, box, gradient);
  };

  RayPacket<Real, !kAdditive> packet(lists[Tiling::warp()], set, ray, Alignment::SameDepth);
  while (packet.advance(ray)) {
    if constexpr (kAdditive) {
      for (int i = 0; i < packet.count(); ++i) {
        const int32_t rank = set.rank_of(packet.box(i));
        const BoxId box = set.id_of(packet.box(i));
        const Steps window = packet.window(ray);
        const BoxSpan<Real> span(ray, set[packet.box(i)],
                                 {window.begin, min(window.end, backward.end_for(rank))});
        const int32_t longest = warp::maximum(span.count());
        if (longest <= 0) continue;

        SpanGradient<Real> sums{span.steps.begin};
        if (scene.reach() > 0 && longest >= kShortestRun &&
            warp::any(span.pays_in_runs(field.template_grid, scene.reach()))) {
          sums = backward.runs(span, rank, box, adjoint.grad_templates);
        } else {
          for (int32_t step = 0; step < longest; ++step) {
            const auto offset = static_cast<Real>(step);
            const Visit<Real> at{{span.steps.begin + step, rank}, box, span.at(offset)};
            sums.add(offset, add_sample(at, step < span.count()));
          }
        }
        add_span(box, sums, span.steps.any());
      }
    } else {
      packet.for_each_sample(ray, [&](const Visit<Real>& at, bool is_sample) {
        is_sample &= at.id.step < backward.end_for(at.id.rank);
        if (!warp::any(is_sample)) return;
        add_span(at.box, {at.id.step, add_sample(at, is_sample)}, is_sample);
      });
    }
  }
  backward.finish();
}

}  // namespace

template <class FieldType, class Real>
void march_backward(Cuda& cuda, const Scene<FieldType>& scene, const Adjoint<Real>& adjoint) {
  const Tiling tiling(scene.rays);
  launch(cuda,
         scene.absorption.is_additive() ? march_backward_kernel<FieldType, Real, true>
                                        : march_backward_kernel<FieldType, Real, false>,
         {tiling.blocks, Tiling::kThreads}, scene, tiling, adjoint);
}

#define BACKLIT_INSTANTIATE(...)                                        \
  template void march_backward(Cuda&, const Scene<Field<__VA_ARGS__>>&, \
                               const Adjoint<Field<__VA_ARGS__>::Real>&);
BACKLIT_FOR_EACH_FIELD(BACKLIT_INSTANTIATE)

}  // namespace backlit::volumes
