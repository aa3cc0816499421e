// The rays of a batch of cameras, and their gradients in pose, intrinsics and lens.
#pragma once

#include "camera/lens.h"
#include "core/matrix.h"
#include "core/summation.h"

namespace backlit::camera {

template <class Real>
struct CameraBatch : CameraArrays<const Real*> {
  Lens lens;
  int coefficient_count;
  int64_t views, height, width;

  [[nodiscard]] BACKLIT_HD int64_t pixels() const { return height * width; }

  [[nodiscard]] BACKLIT_HD Mat3<Real> to_world(int64_t view) const {
    return Mat3<Real>::corner_of(this->world_to_camera, view).inverse();
  }

  [[nodiscard]] BACKLIT_HD Vec3<Real> translation(int64_t view) const {
    const Real* matrix = this->world_to_camera + 16 * view;
    return {matrix[3], matrix[7], matrix[11]};
  }

  [[nodiscard]] BACKLIT_HD Vec3<Real> origin(int64_t view) const {
    return -(to_world(view) * translation(view));
  }

  [[nodiscard]] BACKLIT_HD LensModel<Real> lens_of(int64_t view) const {
    LensCoefficients<Real> c{};
    BACKLIT_UNROLL
    for (int i = 0; i < kMaxLensCoefficients; ++i) {
      if (i < coefficient_count) c[i] = this->lens_coefficients[view * coefficient_count + i];
    }
    return {lens, c};
  }

  /// Where a pixel's ray meets the sensor, in focal lengths from the principal point.
  [[nodiscard]] BACKLIT_HD Vec2<Real> sensed(int64_t view, int64_t pixel) const {
    const auto [fx, fy, cx, cy] = load_row<4>(this->intrinsics, view);
    const int64_t y = pixel / width;
    Vec2<Real> offset{Real(0.5) - cx, Real(0.5) - cy};
    if (this->jitter != nullptr) offset += load_row<2>(this->jitter, view * pixels() + pixel);
    return {(static_cast<Real>(pixel - y * width) + offset.x) / fx,
            (static_cast<Real>(y) + offset.y) / fy};
  }
};

/// An item per pixel. The first few also see to a camera each.
template <class Real>
struct CastRays {
  CameraBatch<Real> cameras;
  Real* origins;
  Real* directions;
  Real* projections;

  BACKLIT_HD void operator()(int64_t i) const {
    if (i < cameras.views) store_row(origins, i, cameras.origin(i));
    if (i < cameras.views && projections != nullptr) store_projection(i);
    if (cameras.pixels() == 0) return;

    const int64_t view = i / cameras.pixels();
    const LensModel<Real> lens = cameras.lens_of(view);
    Vec2<Real> ideal;
    const bool seen = lens.undistort(cameras.sensed(view, i - view * cameras.pixels()), ideal);
    const Vec3<Real> direction = seen ? cameras.to_world(view) * lens.lift(ideal) : Vec3<Real>{};
    store_row(directions, i, Normalized<Real, 3>(direction).unit);
  }

  BACKLIT_HD void store_projection(int64_t view) const {
    const auto [fx, fy, cx, cy] = load_row<4>(cameras.intrinsics, view);
    const Real* m = cameras.world_to_camera + 16 * view;
    for (int i = 0; i < 4; ++i) {
      store_row(projections, 4 * view + i,
                Vec4<Real>{fx * m[i] + cx * m[8 + i], fy * m[4 + i] + cy * m[8 + i], m[8 + i],
                           i == 3 ? Real(1) : Real(0)});
    }
  }

  template <class Backend>
  void run(Backend& backend) const {
    for_each(backend, cameras.views * max<int64_t>(cameras.pixels(), 1), *this);
  }
};

/// What a camera's pixels sum: the gradients of its rotation by rows, intrinsics and coefficients.
inline constexpr int kIntrinsicsColumn = 9;
inline constexpr int kLensColumn = 13;
inline constexpr int kCameraColumns = kLensColumn + kMaxLensCoefficients;

template <class Real>
struct FinishCameras {
  CameraBatch<Real> cameras;
  const Real* grad_origins;
  CameraArrays<Real*> grad;
  const Real* sums;

  BACKLIT_HD void operator()(int64_t view) const {
    const Real* own = sums + view * kCameraColumns;
    for (int i = 0; i < 4 && grad.intrinsics != nullptr; ++i) {
      grad.intrinsics[4 * view + i] = own[kIntrinsicsColumn + i];
    }
    for (int i = 0; i < cameras.coefficient_count && grad.lens_coefficients != nullptr; ++i) {
      grad.lens_coefficients[view * cameras.coefficient_count + i] = own[kLensColumn + i];
    }
    if (grad.world_to_camera == nullptr) return;

    // The origin o solves R o + t = 0.
    const Vec3<Real> grad_origin = grad_origins ? load_row<3>(grad_origins, view) : Vec3<Real>{};
    const Vec3<Real> grad_translation = -(cameras.to_world(view).transposed() * grad_origin);
    for (int i = 0; i < 3; ++i) {
      const Vec3<Real> row = load_row<3>(own, i) + grad_translation[i] * cameras.origin(view);
      store_row(grad.world_to_camera, 4 * view + i,
                Vec4<Real>{row.x, row.y, row.z, grad_translation[i]});
    }
    store_row(grad.world_to_camera, 4 * view + 3, Vec4<Real>{});
  }
};

/// An item sums every `kItemsPerView`th pixel of a view, which keeps the atomics few.
template <class Real>
struct CastRaysBackward {
  static constexpr int64_t kItemsPerView = 8192;

  CameraBatch<Real> cameras;
  const Real* grad_origins;
  const Real* grad_directions;
  CameraArrays<Real*> grad;
  Accumulator<Real> sums;

  BACKLIT_HD void operator()(int64_t item) const {
    const int64_t view = item / kItemsPerView;
    const Vec4<Real> intrinsics = load_row<4>(cameras.intrinsics, view);
    const Mat3<Real> to_world = cameras.to_world(view);
    const LensModel<Real> lens = cameras.lens_of(view);

    Vec<Real, kCameraColumns> sum{};
    for (int64_t pixel = item % kItemsPerView; pixel < cameras.pixels(); pixel += kItemsPerView) {
      const int64_t ray = view * cameras.pixels() + pixel;
      const Vec3<Real> grad_unit = load_row<3>(grad_directions, ray);
      const Vec2<Real> sensed = cameras.sensed(view, pixel);
      Vec2<Real> ideal;
      Vec2<Real> grad_pixel{};
      if (!is_zero(grad_unit) && lens.undistort(sensed, ideal)) {
        const Vec3<Real> direction = to_world * lens.lift(ideal);
        const Vec3<Real> grad_local =
            to_world.transposed() * Normalized<Real, 3>(direction).backward(grad_unit);
        LensCoefficients<Real> grad_lens;
        const Vec2<Real> grad_sensed =
            lens.undistort_backward(ideal, lens.lift_backward(ideal, grad_local), grad_lens);
        grad_pixel = {grad_sensed.x / intrinsics.x, grad_sensed.y / intrinsics.y};

        BACKLIT_UNROLL
        for (int i = 0; i < 9; ++i) sum[i] -= grad_local[i / 3] * direction[i % 3];
        BACKLIT_UNROLL
        for (int i = 0; i < 2; ++i) {
          sum[kIntrinsicsColumn + i] -= grad_pixel[i] * sensed[i];
          sum[kIntrinsicsColumn + 2 + i] -= grad_pixel[i];
        }
        BACKLIT_UNROLL
        for (int i = 0; i < kMaxLensCoefficients; ++i) sum[kLensColumn + i] += grad_lens[i];
      }
      if (grad.jitter != nullptr) store_row(grad.jitter, ray, grad_pixel);
    }
    if (!is_zero(sum)) sums.add_row(view, sum);
  }

  template <class Backend>
  void run(Backend& backend) const {
    const int64_t count = cameras.views * kCameraColumns;
    const MutableArray totals(backend.template scratch<Real>(count), {count});
    CastRaysBackward pass = *this;
    Summation<Real> summation(backend, 0);
    summation.into(totals, pass.sums);
    summation.run([&] {
      if (grad_directions != nullptr) for_each(backend, cameras.views * kItemsPerView, pass);
    });
    for_each(backend, cameras.views,
             FinishCameras<Real>{cameras, grad_origins, grad, totals.as<Real>()});
  }
};

}  // namespace backlit::camera
