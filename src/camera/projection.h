// The pixels at which a batch of cameras shows points, and their gradients.
#pragma once

#include "camera/batch.h"

namespace backlit::camera {

template <class Real>
struct ViewedPoints {
  Batch<Real> cameras;
  const Real* points;  ///< [N, count, 3]
  int64_t count;

  /// From the gradient of a point's pixel and depth, adds to its camera's and returns its own.
  BACKLIT_HD Vec3<Real> backward(int64_t view, int64_t index, const Vec2<Real>& grad_pixel,
                                 Real grad_depth, CameraGradient<Real>& sum) const {
    const Pose<Real> pose = cameras.pose(view);
    const Vec3<Real> point = load_row<3>(points, index);
    Vec3<Real> grad_local{0, 0, grad_depth};
    // A point that nothing depends on has zero gradients, even if its pixel is not finite.
    if (!is_zero(grad_pixel)) {
      const auto grad = cameras.models[view].project_backward(pose.to_camera(point), grad_pixel);
      grad_local += grad.point;
      sum.calibration.intrinsics += grad.intrinsics;
      sum.calibration.lens_coefficients += grad.lens_coefficients;
    }
    if (!is_zero(grad_local)) sum.pose += pose.backward(point, 1, grad_local);
    return pose.linear.transposed() * grad_local;
  }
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
    CameraGradient<Real> sum;
    for (int64_t i = item % items_per_view(); i < this->count; i += items_per_view()) {
      const int64_t index = view * this->count + i;
      const Vec2<Real> grad_pixel = grad_pixels ? load_row<2>(grad_pixels, index) : Vec2<Real>{};
      const Vec3<Real> grad =
          this->backward(view, index, grad_pixel, grad_depths ? grad_depths[index] : 0, sum);
      if (grad_points) store_row(grad_points, index, grad);
    }
    sum.add_to(sums, view);
  }

  template <class Backend>
  void run(Backend& backend) const {
    const int64_t views = this->cameras.views;
    sum_over_cameras(backend, *this, views, views * items_per_view(), grad_cameras);
  }
};

template <class Real>
struct ProjectPointsTangent : ViewedPoints<Real> {
  CameraTangents<Real> camera_tangents;
  const Real* point_tangents;
  Real* pixels;
  Real* depths;

  BACKLIT_HD void operator()(int64_t i) const {
    const int64_t view = i / this->count;
    BACKLIT_DO_NOT_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const auto [x, y, z] = one_hot<Real, 3>(axis);
      CameraGradient<Real> in_camera;
      const Vec3<Real> in_point = this->backward(view, i, {x, y}, z, in_camera);
      (axis < 2 ? pixels[2 * i + axis] : depths[i]) =
          camera_tangents(view, in_camera) + dot(in_point, load_row<3>(point_tangents, i));
    }
  }

  template <class Backend>
  void run(Backend& backend) const {
    for_each(backend, this->cameras.views * this->count, *this);
  }
};

}  // namespace backlit::camera
