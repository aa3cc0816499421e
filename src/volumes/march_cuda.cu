// The CUDA schedule of the forward pass: a warp's rays take each step together, a box at a time, so
// that they read neighbouring voxels.
#include "volumes/beam.cuh"
#include "volumes/scatter.cuh"

namespace backlit::volumes {
namespace {

/// Takes the lanes through a window in leaps, if its steps are fine enough for that. Returns true
/// in a lane that has come close to saturating, and leaves its ray there.
template <class FieldType, class Real>
BACKLIT_DEVICE bool leap_through(const Scene<FieldType>& scene, const BoxSet<Real>& set,
                                 const Beam<Real>& beam, int32_t length, Ray<Real>& ray,
                                 Compositor<Real>& compositor) {
  Leaper<Real> leaper(length);
  for (;;) {
    const Steps window = beam.window(ray);
    const bool leaps = window.any() && leaper.goes_on();
    const int32_t first =
        beam.skip_gap(warp::minimum(leaps ? window.begin - beam.base() : beam.length()));
    if (first >= beam.length()) return !leaper.goes_on();

    if (leaps) ray.steps.begin = clamp(beam.base() + first, window.begin, window.end);
    const Steps steps = leaper.leap(ray, window.end);
    const int32_t end = warp::maximum(leaps ? steps.end - beam.base() : 0);
    beam.for_each_box({first, end}, [&](int32_t rank) {
      if (leaps) leaper.add(scene, set, set.index_of(rank), ray, steps);
    });
    if (leaps) leaper.land(steps, ray, compositor);
  }
}

template <class FieldType, class Real>
__global__ void __launch_bounds__(Tiling::kThreads, sizeof(Real) == 4 ? 5 : 2)
    march_kernel(const Scene<FieldType> scene, const Tiling tiling, const Image<Real> image) {
  __shared__ BoxList lists[Tiling::kWarps];
  const BoxSet<Real> set = scene.boxes_of(tiling.view());
  const int64_t index = tiling.ray();
  Ray<Real> ray = index >= 0 ? scene.rays.load(index, set) : Ray<Real>{};
  Compositor<Real> compositor;

  // Rays that leap stop short of saturating, at scattered depths. They wait, and finish together.
  for (Lineup lineup = Lineup::Abreast; warp::any(ray.steps.any()); lineup = Lineup::AtOnce) {
    int32_t waiting_end = 0;
    Beam<Real> beam(lists[threadIdx.x / warp::kSize], set, ray, lineup);
    while (beam.advance(ray)) {
      beam.order(ray);
      if (beam.count() == 0) continue;
      int32_t leap = 0;
      if (scene.reach() > 0 && lineup == Lineup::Abreast && beam.length() > 1) {
        leap = Leaper<Real>::length_for(scene, ray, set.boxes[set.index_of(beam.rank(0))]);
        leap = warp::maximum(beam.window(ray).any() ? leap : 0);
      }
      if (leap == 0) {
        beam.for_each_sample(ray, [&](const Visit<Real>& at, bool is_sample) {
          if (is_sample) take_sample(scene, at, ray, compositor);
        });
      } else if (leap_through(scene, set, beam, leap, ray, compositor)) {
        waiting_end = std::exchange(ray.steps.end, 0);
      }
    }
    ray.steps.end = waiting_end;
  }
  if (index >= 0) compositor.store(image, index);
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

  Beam<Real> beam(lists[threadIdx.x / warp::kSize], set, ray, Lineup::Abreast);
  while (beam.advance(ray)) {
    beam.order(ray);
    beam.for_each_sample(ray, [&](const Visit<Real>& at, bool is_sample) {
      if (!warp::any(is_sample)) return;
      const auto splat = is_sample ? take_visibility(scene, at, ray, compositor) : Splat<Real, 2>{};
      scatters[threadIdx.x / warp::kSize].add(sums, scene.field.template_grid, at.box, splat,
                                              is_sample);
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
