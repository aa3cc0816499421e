// The pixels at which a batch of cameras shows points, and their gradients.
#pragma once

#include "camera/batch.h"

namespace backlit::camera {

template <class Real>
struct ViewedPoints {
  Batch<Real> cameras;
  const Real* points;  ///< [N, count, 3]
  int64_t count;
};

template <class Real>
struct ProjectPoints : ViewedPoints<Real> {
  Real* pixels;
  Real* depths;
  int32_t* visible;

  BACKLIT_HD void operator()(int64_t i) const {
    const int64_t view = i / this->count;
    const Vec3<Real> local = this->cameras.pose(view).to_camera(load_row<3>(this->points, i));
    const Projection<Real> projection = this->cameras.models[view].project(local);
    store_row(pixels, i, projection.pixel);
    depths[i] = local.z;
    visible[i] = projection.visible && is_finite(projection.pixel);
  }

  template <class Backend>
  void run(Backend& backend) const {
    for_each(backend, this->cameras.views * this->count, *this);
  }
};

/// An item sums every `items_per_view()`th point of a view, which keeps the atomics few.
template <class Real>
struct ProjectPointsBackward : ViewedPoints<Real> {
  const Real* grad_pixels;
  const Real* grad_depths;
  Real* grad_points;
  StoreGradients<Real> grad_cameras;
  Accumulator<Real> sums;

  [[nodiscard]] BACKLIT_HD int64_t items_per_view() const {
    return min<int64_t>(this->count, 8192);
  }

  BACKLIT_HD void operator()(int64_t item) const {
    const int64_t view = item / items_per_view();
    const Model<Real> model = this->cameras.models[view];
    const Pose<Real> pose = this->cameras.pose(view);

    CameraGradient<Real> sum;
    for (int64_t i = item % items_per_view(); i < this->count; i += items_per_view()) {
      const int64_t index = view * this->count + i;
      const Vec3<Real> point = load_row<3>(this->points, index);
      const Vec2<Real> grad_pixel = grad_pixels ? load_row<2>(grad_pixels, index) : Vec2<Real>{};
      Vec3<Real> grad_local{0, 0, grad_depths ? grad_depths[index] : 0};
      // A point that nothing depends on has zero gradients, even if its pixel is not finite.
      if (!is_zero(grad_pixel)) {
        const auto grad = model.project_backward(pose.to_camera(point), grad_pixel);
        grad_local += grad.point;
        sum.calibration.intrinsics += grad.intrinsics;
        sum.calibration.lens_coefficients += grad.lens_coefficients;
      }
      if (!is_zero(grad_local)) sum.pose += pose.backward(point, 1, grad_local);
      if (grad_points) store_row(grad_points, index, pose.linear.transposed() * grad_local);
    }
    sum.add_to(sums, view);
  }

  template <class Backend>
  void run(Backend& backend) const {
    const int64_t views = this->cameras.views;
    sum_over_cameras(backend, *this, views, views * items_per_view(), grad_cameras);
  }
};

}  // namespace backlit::camera
