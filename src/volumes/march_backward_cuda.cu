// The CUDA schedule of the backward pass. Additive samples may come in any order, so a warp takes a
// box at a time: its rays then stay in the same few cells, and the pose's gradient is summed across
// lanes once. The other kinds of accumulation follow the forward pass.
#include "volumes/beam.cuh"
#include "volumes/scatter.cuh"

namespace backlit::volumes {
namespace {

template <class FieldType, class Real, bool kAdditive>
__global__ void __launch_bounds__(Tiling::kThreads, sizeof(Real) == 4 ? 4 : 2)
    march_backward_kernel(const Scene<FieldType> scene, const Tiling tiling,
                          const Adjoint<Real> adjoint) {
  __shared__ BoxList lists[Tiling::kWarps];
  __shared__ Scatter<Real, 4> scatters[Tiling::kWarps];
  Scatter<Real, 4>& scatter = scatters[threadIdx.x / warp::kSize];
  const FieldType& field = scene.field;
  const Absorption<Real> absorption = kAdditive ? Absorption<Real>{0, 1} : scene.absorption;

  const BoxSet<Real> set = scene.boxes_of(tiling.view());
  const int64_t index = tiling.ray();
  Ray<Real> ray = index >= 0 ? scene.rays.load(index, set) : Ray<Real>{};
  RayBackward<Real> backward(absorption, adjoint, index, ray);

  const auto add_sample = [&](const Visit<Real>& at, const Node<Real>& node) {
    const bool active = node.weight != 0;
    SampleGradient<Real> gradient;
    gradient.grad_y = {};
    if (active)
      gradient = backward.sample(field, absorption, adjoint.wants_position, ray, at, node);
    if (adjoint.grad_templates) {
      scatter.add(adjoint.grad_templates, field.template_grid, at.box, gradient.to_template,
                  active);
    }
    if (FieldType::kWarped && adjoint.grad_warps) {
      scatter.add(adjoint.grad_warps, field.warp_grid, at.box, gradient.to_warp, active);
    }
    return gradient.grad_y;
  };
  const auto add_chord = [&](int64_t box, const ChordGradient<Real>& chord, bool active) {
    if (!adjoint.wants_position) return;
    BoxGradient<Real> gradient{};
    if (active) gradient = backward.split(ray, scene.first_set.boxes[box], chord);
    if (adjoint.grad_boxes) add_from_warp(adjoint.grad_boxes, box, gradient);
  };

  Beam<Real> beam(lists[threadIdx.x / warp::kSize], set, ray, Lineup::Abreast);
  while (beam.advance(ray)) {
    if constexpr (kAdditive) {
      for (int i = 0; i < beam.count(); ++i) {
        const int32_t rank = beam.rank(i);
        const int64_t box = set.offset + set.index_of(rank);
        const Steps window = beam.window(ray);
        const Chord<Real> chord(ray, Box<Real>(scene.first_set.boxes[box]),
                                {window.begin, min(window.end, backward.end_for(rank))});
        if (!warp::any(chord.steps.any())) continue;
        ChordGradient<Real> sums{chord.steps.begin};
        const auto add_node = [&](const Node<Real>& node) {
          const Visit<Real> at{{chord.steps.begin, rank}, box, chord.at(node.offset)};
          sums.add(node.offset, add_sample(at, node));
        };
        chord.template for_each_node<Together>(field.template_grid, scene.reach(), add_node);
        add_chord(box, sums, chord.steps.any());
      }
    } else {
      beam.order(ray);
      beam.for_each_sample(ray, [&](const Visit<Real>& at, bool is_sample) {
        is_sample &= at.id.step < backward.end_for(at.id.rank);
        if (!warp::any(is_sample)) return;
        add_chord(at.box, {at.id.step, add_sample(at, {0, is_sample ? Real(1) : Real(0)})},
                  is_sample);
      });
    }
  }
  if (index >= 0) backward.store(adjoint, index, ray);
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
