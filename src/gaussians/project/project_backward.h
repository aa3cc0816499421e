// The adjoint of projection, in two passes with an item for each Gaussian: its shape, and then its
// harmonics. An item goes through the views in turn, so only the cameras' gradients need atomics.
// Gaussians that no pixel showed have no gradient, and nothing else of them is read.
#pragma once

#include "gaussians/project/project.h"

namespace backlit::gaussians {

template <class Real>
struct ProjectBackward {
  using CameraGradient = camera::CameraGradient<Real>;

  Scene<Real> scene;
  SplatArrays<const Real*> arriving;
  GaussianArrays<Real*> grad;
  Accumulator<Real> camera_sums;

  /// Stores all gradients but that of the harmonics. It calls `add_camera(view, gradient)` for
  /// every view, even if there is no Gaussian i.
  template <class AddCamera>
  BACKLIT_HD void shape(int64_t i, const AddCamera& add_camera) const {
    const bool exists = i < scene.count;
    ShapeSums sums;
    for (int64_t view = 0; view < scene.cameras.views; ++view) {
      CameraGradient grad_camera;
      if (exists) add_view(view, i, sums, grad_camera);
      add_camera(view, grad_camera);
    }
    if (!exists) return;

    if (grad.means != nullptr) store_row(grad.means, i, sums.mean);
    if (grad.opacities != nullptr) grad.opacities[i] = sums.opacity;
    if (grad.scales != nullptr) store_row(grad.scales, i, sums.scales);
    if (grad.quats != nullptr) {
      store_row(grad.quats, i,
                is_zero(sums.torque) ? Vec4<Real>{}
                                     : scene.scaled_axes(i).rotation.backward(sums.torque));
    }
    if (scene.covariances != nullptr && grad.covariances != nullptr) {
      store_row(grad.covariances, i, sums.covariance);
    }
    if (!scene.colors_per_view) store_color(i, sums.color);
  }

  /// Whether there is anything for `harmonics` to do.
  [[nodiscard]] bool needs_harmonics() const {
    return scene.has_harmonics &&
           (grad.features || (scene.used > 1 && (grad.means || camera_sums)));
  }

  /// Calls `add(k, gradient)` for each coefficient that is used, unless all are zero. Adds to the
  /// mean's gradient, and returns the camera's.
  template <class Add>
  [[nodiscard]] BACKLIT_HD CameraGradient harmonics(int64_t view, int64_t i, const Add& add) const {
    const Vec4<Real> arrived = arriving_row<4>(arriving.splats, 2 * (view * scene.count + i) + 1);
    Vec3<Real> grad_color{arrived.x, arrived.y, arrived.z};
    if (is_zero(grad_color)) return {};

    const Normalized<Real, 3> direction = scene.view_direction(view, i);
    const sh::Coefficients<Real> coefficients = scene.coefficients(view, i);
    const Vec3<Real> color = sh::color<sh::kMaxDegree>(coefficients, direction.unit);
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) grad_color[k] = color[k] >= 0 ? grad_color[k] : 0;
    if (is_zero(grad_color)) return {};
    const Vec3<Real> grad_offset = direction.backward(
        sh::color_backward<sh::kMaxDegree>(coefficients, direction.unit, grad_color));

    const auto basis = sh::basis<sh::kMaxDegree>(direction.unit);
    BACKLIT_UNROLL
    for (int k = 0; k < sh::kCount<sh::kMaxDegree>; ++k) {
      if (k < scene.used) add(k, basis[k] * grad_color);
    }
    if (grad.means != nullptr) store_row(grad.means, i, load_row<3>(grad.means, i) + grad_offset);
    if (!camera_sums) return {};
    // The camera's position e solves W e + t = 0.
    const camera::Pose<Real> pose = scene.cameras.pose(view);
    return {pose.backward(pose.position(), 1, pose.linear.inverse().transposed() * grad_offset)};
  }

 private:
  struct ShapeSums {
    Vec3<Real> mean{}, scales{}, torque{}, color{};
    Vec<Real, 9> covariance{};
    Real opacity = 0;
  };

  template <int N>
  static BACKLIT_HD Vec<Real, N> arriving_row(const Real* array, int64_t row) {
    return array != nullptr ? load_row<N>(array, row) : Vec<Real, N>{};
  }

  BACKLIT_HD void store_color(int64_t row, const Vec3<Real>& color) const {
    if (scene.has_harmonics || grad.features == nullptr) return;
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) {
      if (k < scene.stored) grad.features[row * scene.stored + k] = color[k];
    }
  }

  BACKLIT_HD void add_view(int64_t view, int64_t i, ShapeSums& sums,
                           CameraGradient& grad_camera) const {
    const int64_t row = view * scene.count + i;
    const Vec2<Real> grad_pixel = arriving_row<2>(arriving.means2d, row);
    const Vec3<Real> grad_conic = arriving_row<3>(arriving.conics, row);
    Vec4<Real> grad_footprint = arriving_row<4>(arriving.splats, 2 * row);
    const auto [red, green, blue, grad_blended_depth] =
        arriving_row<4>(arriving.splats, 2 * row + 1);
    Real grad_depth = arriving_row<1>(arriving.depths, row)[0];
    sums.color += Vec3<Real>{red, green, blue};
    if (scene.colors_per_view) store_color(row, {red, green, blue});
    if (is_zero(grad_pixel) && is_zero(grad_footprint) && is_zero(grad_conic) && grad_depth == 0 &&
        grad_blended_depth == 0) {
      return;
    }

    const Projected<Real> projected(scene, view, i);
    if (is_zero(projected.radii(scene))) return;
    const auto& [camera, splat] = projected;
    const Real z = camera.depth();
    grad_depth += grad_blended_depth * (scene.depth == SplatDepth::Inverse ? -1 / (z * z) : 1);
    grad_footprint += splat.conic_backward(grad_conic);
    sums.opacity += grad_footprint.w * splat.opacity_factor();

    const Mat2x3<Real> whitened = splat.whiten(camera.matrix());
    const Symmetric2<Real> grad_covariance = splat.backward(grad_footprint);
    const Mat2x3<Real> grad_whitened =
        scene.covariances != nullptr
            ? scene.covariance(i).project_backward(whitened, grad_covariance, sums.covariance)
            : scene.scaled_axes(i).project_backward(whitened, grad_covariance, sums.scales,
                                                    sums.torque);
    sums.mean +=
        camera.backward(grad_pixel, grad_depth, splat.whiten_backward(grad_whitened), grad_camera);
  }
};

/// Runs the `passes` of the adjoint, and stores those of the cameras' gradients that are wanted.
template <class Backend, class Real, class Passes>
void sum_camera_gradients(Backend& backend, ProjectBackward<Real>& adjoint,
                          camera::StoreGradients<Real> store, const Passes& passes) {
  if (!store.world_to_camera && !store.intrinsics && !store.lens_coefficients) return passes();
  const int64_t views = adjoint.scene.cameras.views;
  const int64_t count = views * camera::CameraGradient<Real>::kColumns;
  const MutableArray totals(backend.template scratch<Real>(count), {count});
  Summation<Real> summation(backend, count * adjoint.scene.count);
  summation.into_copies(totals, adjoint.camera_sums);
  summation.run(passes);
  store.sums = totals.as<Real>();
  for_each(backend, views, store);
}

template <class Real>
void schedule(Cpu& cpu, ProjectBackward<Real> adjoint, camera::StoreGradients<Real> grad_cameras);
template <class Real>
void schedule(Cuda& cuda, ProjectBackward<Real> adjoint, camera::StoreGradients<Real> grad_cameras);

}  // namespace backlit::gaussians
