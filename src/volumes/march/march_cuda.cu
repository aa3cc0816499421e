// The CUDA schedule of the forward pass: a warp's rays take each step together, a box at a time, so
// that they read neighbouring voxels.
#include "core/cuda/launch.cuh"
#include "volumes/march/packet.cuh"
#include "volumes/march/scatter.cuh"
#include "volumes/march/tiling.cuh"

namespace backlit::volumes {
namespace {

/// Per multiprocessor. One more spills registers in the loop over samples.
template <class Real>
constexpr int kBlocksAtOnce = sizeof(Real) == 4 ? 5 : 2;

/// The length of a macro step for the warp, judging by 32 of the boxes; zero if steps are too
/// coarse.
template <class FieldType, class Real>
BACKLIT_DEVICE int32_t macro_step_length(const Scene<FieldType>& scene, const BoxSet<Real>& set,
                                         const Ray<Real>& ray) {
  const uint32_t live = warp::ballot(ray.steps.any());
  if (scene.reach() == 0 || live == 0) return 0;
  const Box<Real> box = set[static_cast<int32_t>(int64_t{set.count} * warp::lane() / warp::kSize)];
  const Vec3<Real> stride = warp::read(ray.step * ray.direction, lowest_bit(live));
  const int32_t length = MacroStepper<Real>::length_for(scene, box.local_vector(stride));
  const bool mostly_fine = count_bits(warp::ballot(length > 0)) >= warp::kSize / 2;
  return mostly_fine ? warp::minimum(length > 0 ? length : std::numeric_limits<int32_t>::max()) : 0;
}

/// Takes each ray in macro steps to its end, or to just before it saturates.
template <class FieldType, class Real>
BACKLIT_DEVICE void macro_step(const Scene<FieldType>& scene, const BoxSet<Real>& set,
                               BoxList& list, int32_t length, Ray<Real>& ray,
                               Compositor<Real>& compositor) {
  int32_t waiting_end = 0;
  MacroStepper<Real> stepper(length);
  for (RayPacket<Real> packet(list, set, ray, Alignment::SameDepth); packet.advance(ray);) {
    for (;;) {
      // A ray that leaves off is hidden from the packet until the others have too.
      if (packet.window(ray).any() && !(stepper.goes_on() && packet.is_complete())) {
        waiting_end = std::exchange(ray.steps.end, 0);
      }
      const Steps window = packet.window(ray);
      const int32_t first = packet.skip_gap(
          warp::minimum(window.any() ? window.begin - packet.base() : packet.length()));
      if (first >= packet.length()) break;

      if (window.any()) ray.steps.begin = clamp(packet.base() + first, window.begin, window.end);
      const Steps steps = stepper.macro_step(ray, window.end);
      const int32_t end = warp::maximum(window.any() ? steps.end - packet.base() : 0);
      packet.for_each_box({first, end}, [&](int32_t index) {
        if (window.any()) stepper.add(scene, set, index, ray, steps);
      });
      if (window.any()) stepper.commit(steps, ray, compositor);
    }
  }
  ray.steps.end = waiting_end;
}

template <class FieldType, class Real>
__global__ void __launch_bounds__(Tiling::kThreads, kBlocksAtOnce<Real>)
    march_kernel(const Scene<FieldType> scene, const Tiling tiling, const Image<Real> image) {
  __shared__ BoxList lists[Tiling::kWarps];
  BoxList& list = lists[Tiling::warp()];
  const BoxSet<Real> set = scene.boxes_of(tiling.view());
  Ray<Real> ray = tiling.ray() >= 0 ? scene.rays.load(tiling.ray(), set) : Ray<Real>{};
  Compositor<Real> compositor;

  // Macro steps leave the rays at scattered depths, each a few steps from its end.
  const int32_t length = macro_step_length(scene, set, ray);
  if (length > 0) macro_step(scene, set, list, length, ray, compositor);
  const Alignment alignment = length > 0 ? Alignment::NextStep : Alignment::SameDepth;

  for (RayPacket<Real> packet(list, set, ray, alignment); packet.advance(ray);) {
    packet.for_each_sample(ray, [&](const Visit<Real>& at, bool is_sample) {
      if (is_sample) take_sample(scene, at, ray, compositor);
    });
  }
  if (tiling.ray() >= 0) compositor.store(image, tiling.ray());
}

template <class FieldType, class Real>
__global__ void __launch_bounds__(Tiling::kThreads)
    visibility_kernel(const Scene<FieldType> scene, const Tiling tiling,
                      const Accumulator<Real> sums) {
  __shared__ BoxList lists[Tiling::kWarps];
  __shared__ Scatter<Real, 2> scatters[Tiling::kWarps];
  const BoxSet<Real> set = scene.boxes_of(tiling.view());
  const int64_t index = tiling.ray();
  Ray<Real> ray = index >= 0 ? scene.rays.load(index, set) : Ray<Real>{};
  Compositor<Real> compositor;

  RayPacket<Real> packet(lists[Tiling::warp()], set, ray, Alignment::SameDepth);
  while (packet.advance(ray)) {
    packet.for_each_sample(ray, [&](const Visit<Real>& at, bool is_sample) {
      if (!warp::any(is_sample)) return;
      const auto terms =
          is_sample ? take_visibility(scene, at, ray, compositor) : NodeTerms<Real, 2>{};
      scatters[Tiling::warp()].add(sums, scene.field.template_grid, at.box, terms, is_sample);
    });
  }
}

}  // namespace

template <class FieldType, class Real>
void march(Cuda& cuda, const Scene<FieldType>& scene, const Image<Real>& image) {
  const Tiling tiling(scene.rays);
  launch(cuda, march_kernel<FieldType, Real>, {tiling.blocks, Tiling::kThreads}, scene, tiling,
         image);
}

template <class FieldType, class Real>
void visibility(Cuda& cuda, const Scene<FieldType>& scene, const Accumulator<Real>& sums) {
  const Tiling tiling(scene.rays);
  launch(cuda, visibility_kernel<FieldType, Real>, {tiling.blocks, Tiling::kThreads}, scene, tiling,
         sums);
}

#define BACKLIT_INSTANTIATE(...)                                    \
  template void march(Cuda&, const Scene<Field<__VA_ARGS__>>&,      \
                      const Image<Field<__VA_ARGS__>::Real>&);      \
  template void visibility(Cuda&, const Scene<Field<__VA_ARGS__>>&, \
                           const Accumulator<Field<__VA_ARGS__>::Real>&);
BACKLIT_FOR_EACH_FIELD(BACKLIT_INSTANTIATE)

}  // namespace backlit::volumes
