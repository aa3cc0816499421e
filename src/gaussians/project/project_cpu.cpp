#include "core/parallel.h"
#include "gaussians/project/project_backward.h"

namespace backlit::gaussians {
namespace {

constexpr int64_t kSplatsPerTask = 2048;

template <class Real>
void run_adjoint(const ProjectBackward<Real>& adjoint, int64_t begin, int64_t end) {
  const Scene<Real>& scene = adjoint.scene;
  const Accumulator<Real> sums = adjoint.camera_sums.for_this_thread();
  const auto add_camera = [&](int64_t view, const camera::CameraGradient<Real>& gradient) {
    if (sums) gradient.add_to(sums, view);
  };
  for (int64_t i = begin; i < end; ++i) adjoint.shape(i, add_camera);
  if (!adjoint.needs_harmonics()) return;

  Real* const grad = adjoint.grad.features;
  for (int64_t view = 0; view < scene.cameras.views; ++view) {
    if (grad != nullptr && (view == 0 || scene.colors_per_view)) {
      std::fill_n(grad + scene.color_row(view, begin) * scene.stored * 3,
                  (end - begin) * scene.stored * 3, Real(0));
    }
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = scene.color_row(view, i) * scene.stored;
      add_camera(view, adjoint.harmonics(view, i, [&](int k, const Vec3<Real>& term) {
        if (grad != nullptr) store_row(grad, first + k, load_row<3>(grad, first + k) + term);
      }));
    }
  }
}

}  // namespace

template <class Real>
void schedule(Cpu& cpu, const Project<Real>& project) {
  const int64_t rows = project.scene.cameras.views * project.scene.count;
  parallel_for(cpu, rows, kSplatsPerTask, [&](int64_t begin, int64_t end) {
    vectorized([&] {
      for (int64_t row = begin; row < end; ++row) project(row);
    });
  });
}

template <class Real>
void schedule(Cpu& cpu, ProjectBackward<Real> adjoint, camera::StoreGradients<Real> grad_cameras) {
  const Scene<Real>& scene = adjoint.scene;
  sum_camera_gradients(cpu, adjoint, grad_cameras, [&] {
    parallel_for(cpu, scene.count, kSplatsPerTask,
                 [&](int64_t begin, int64_t end) { run_adjoint(adjoint, begin, end); });
  });
}

template void schedule(Cpu&, const Project<float>&);
template void schedule(Cpu&, const Project<double>&);
template void schedule(Cpu&, ProjectBackward<float>, camera::StoreGradients<float>);
template void schedule(Cpu&, ProjectBackward<double>, camera::StoreGradients<double>);

}  // namespace backlit::gaussians
