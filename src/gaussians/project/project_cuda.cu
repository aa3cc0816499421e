// A thread for each splat, and in the adjoint for each Gaussian. All three kernels are bound by
// memory. Each has a `kUsual` form for float32, which needs half the registers.
#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
#include "gaussians/project/project_backward.h"

namespace backlit::gaussians {
namespace {

constexpr int kThreads = 128;

template <class Real>
constexpr bool kHasUsualForm = std::is_same_v<Real, float>;

template <class Real, bool kUsual>
__global__ __launch_bounds__(kThreads) void project_splats(Project<Real> project) {
  if constexpr (kUsual) {
    project.scene.assume_plain_pinhole();
    project.scene.assume_cubic();
  }
  const int64_t row = global_thread();
  if (row < project.scene.cameras.views * project.scene.count) project(row);
}

/// Sums over the warp first. All its lanes must call this together.
template <class Real>
BACKLIT_DEVICE void add_camera(const Accumulator<Real>& sums, int64_t view,
                               const camera::CameraGradient<Real>& gradient) {
  constexpr int kColumns = camera::CameraGradient<Real>::kColumns;
  if (!sums) return;
  const Real total = warp::sum_each(bit_cast<Vec<Real, kColumns>>(gradient));
  if (warp::lane() < kColumns && total != 0) {
    sums.for_block(blockIdx.x).add(view * kColumns + warp::lane(), total);
  }
}

template <class Real, bool kUsual>
__global__ __launch_bounds__(kThreads) void shapes_backward(ProjectBackward<Real> adjoint) {
  if constexpr (kUsual) {
    adjoint.scene.assume_plain_pinhole();
    adjoint.camera_sums = {};
  }
  adjoint.shape(global_thread(), [&](int64_t view, const camera::CameraGradient<Real>& gradient) {
    add_camera(adjoint.camera_sums, view, gradient);
  });
}

/// The length of a Gaussian's row in shared memory. It is odd, to spread the rows over the banks.
BACKLIT_HD int staged_length(int used) { return 3 * used | 1; }

constexpr int kHarmonicsThreads = 64;

/// A warp sums its Gaussians' coefficients in shared memory, and stores them as one run.
template <class Real, bool kUsual>
__global__ __launch_bounds__(kHarmonicsThreads) void harmonics_backward(
    ProjectBackward<Real> adjoint) {
  if constexpr (kUsual) {
    adjoint.scene.assume_cubic();
    adjoint.camera_sums = {};
  }
  const Scene<Real>& scene = adjoint.scene;
  const int length = staged_length(scene.used);
  Real* const own = dynamic_shared<Real>() + threadIdx.x * length;
  const Real* const staged = own - warp::lane() * length;
  const int64_t i = global_thread();
  const int64_t first = i - warp::lane();
  const int row_length = 3 * scene.stored;
  const int numbers = clamp<int64_t>(scene.count - first, 0, warp::kSize) * row_length;

  for (int64_t view = 0; view < scene.cameras.views; ++view) {
    if (view == 0 || scene.colors_per_view) {
      for (int k = 0; k < length; ++k) own[k] = 0;
    }
    camera::CameraGradient<Real> grad_camera;
    if (i < scene.count) {
      grad_camera = adjoint.harmonics(view, i, [&](int k, const Vec3<Real>& term) {
        BACKLIT_UNROLL
        for (int channel = 0; channel < 3; ++channel) own[3 * k + channel] += term[channel];
      });
    }
    add_camera(adjoint.camera_sums, view, grad_camera);

    const bool complete = scene.colors_per_view || view + 1 == scene.cameras.views;
    if (!complete || adjoint.grad.features == nullptr) continue;
    Real* const run = adjoint.grad.features + scene.color_row(view, first) * row_length;
    warp::sync();
    for (int n = warp::lane(); n < numbers; n += warp::kSize) {
      const int k = n % row_length;
      run[n] = k < 3 * scene.used ? staged[n / row_length * length + k] : 0;
    }
    warp::sync();
  }
}

}  // namespace

template <class Real>
void schedule(Cuda& cuda, const Project<Real>& project) {
  const Scene<Real>& scene = project.scene;
  const bool usual = scene.is_plain_pinhole() && scene.is_cubic();
  launch(cuda, usual ? project_splats<Real, kHasUsualForm<Real>> : project_splats<Real, false>,
         {divide_up(scene.cameras.views * scene.count, kThreads), kThreads}, project);
}

template <class Real>
void schedule(Cuda& cuda, ProjectBackward<Real> adjoint,
              camera::StoreGradients<Real> grad_cameras) {
  constexpr bool kUsual = kHasUsualForm<Real>;
  const Scene<Real>& scene = adjoint.scene;
  sum_camera_gradients(cuda, adjoint, grad_cameras, [&] {
    const bool usual_shapes = !adjoint.camera_sums && scene.is_plain_pinhole();
    launch(cuda, usual_shapes ? shapes_backward<Real, kUsual> : shapes_backward<Real, false>,
           {divide_up(scene.count, kThreads), kThreads}, adjoint);
    if (!adjoint.needs_harmonics()) return;
    const bool usual = !adjoint.camera_sums && scene.is_cubic();
    launch(cuda, usual ? harmonics_backward<Real, kUsual> : harmonics_backward<Real, false>,
           {divide_up(scene.count, kHarmonicsThreads), kHarmonicsThreads,
            kHarmonicsThreads * staged_length(scene.used) * sizeof(Real)},
           adjoint);
  });
}

template void schedule(Cuda&, const Project<float>&);
template void schedule(Cuda&, const Project<double>&);
template void schedule(Cuda&, ProjectBackward<float>, camera::StoreGradients<float>);
template void schedule(Cuda&, ProjectBackward<double>, camera::StoreGradients<double>);

}  // namespace backlit::gaussians
