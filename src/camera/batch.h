// A batch of cameras in the caller's arrays, and the sums that make their gradients.
#pragma once

#include "camera/model.h"
#include "camera/pose.h"
#include "core/summation.h"
#include "core/tangent.h"

namespace backlit::camera {

template <class Real>
struct Batch {
  int64_t views;
  const Real* world_to_camera;
  Models<Real> models;

  static Batch of(const Cameras& cameras, Lens lens) {
    return {cameras.world_to_camera.shape[0], cameras.world_to_camera.as<Real>(),
            Models<Real>::of(cameras, lens)};
  }

  [[nodiscard]] BACKLIT_HD Pose<Real> pose(int64_t view) const {
    return Pose<Real>::of(world_to_camera, view);
  }
};

/// What is summed for each camera.
template <class Real>
struct CameraGradient {
  static constexpr int kColumns = 16 + kMaxLensCoefficients;

  PoseGradient<Real> pose{};
  CalibrationGradient<Real> calibration;

  BACKLIT_HD void add_to(const Accumulator<Real>& sums, int64_t view) const {
    const auto row = bit_cast<Vec<Real, kColumns>>(*this);
    if (!is_zero(row)) sums.add_row(view, row);
  }
};

/// The tangents of a batch of cameras.
template <class Real>
struct CameraTangents {
  Batch<Real> tangents;

  /// The tangent of a number that has this gradient in one of the cameras.
  BACKLIT_HD Real operator()(int64_t view, const CameraGradient<Real>& gradient) const {
    const auto row = bit_cast<Vec<Real, CameraGradient<Real>::kColumns>>(gradient);
    const int count = tangents.models.coefficient_count;
    Real total = 0;
    for (int i = 0; i < 12; ++i) total += row[i] * tangents.world_to_camera[16 * view + i];
    for (int i = 0; i < 4; ++i) total += row[12 + i] * tangents.models.intrinsics[4 * view + i];
    for (int i = 0; i < count; ++i)
      total += row[16 + i] * tangents.models.lens_coefficients[view * count + i];
    return total;
  }
};

/// Deals each view's row of sums out to those of the caller's gradients that are wanted.
template <class Real>
struct StoreGradients {
  const Real* sums;
  Real* world_to_camera;
  Real* intrinsics;
  Real* lens_coefficients;
  int coefficient_count;

  static StoreGradients of(const CameraArrays<MutableArray>& grad, const Batch<Real>& cameras) {
    return {nullptr, grad.world_to_camera.as<Real>(), grad.intrinsics.as<Real>(),
            grad.lens_coefficients.as<Real>(), cameras.models.coefficient_count};
  }

  BACKLIT_HD void operator()(int64_t view) const {
    const Real* row = sums + view * CameraGradient<Real>::kColumns;
    for (int i = 0; i < 16 && world_to_camera != nullptr; ++i) {
      world_to_camera[16 * view + i] = i < 12 ? row[i] : 0;
    }
    for (int i = 0; i < 4 && intrinsics != nullptr; ++i) intrinsics[4 * view + i] = row[12 + i];
    for (int i = 0; i < coefficient_count && lens_coefficients != nullptr; ++i) {
      lens_coefficients[view * coefficient_count + i] = row[16 + i];
    }
  }
};

/// Runs `items` items of a pass that adds CameraGradients to its `sums`, and stores their totals.
template <class Backend, class Pass, class Real>
void sum_over_cameras(Backend& backend, Pass pass, int64_t views, int64_t items,
                      StoreGradients<Real> store) {
  const int64_t count = views * CameraGradient<Real>::kColumns;
  const MutableArray totals(backend.template scratch<Real>(count), {count});
  Summation<Real> summation(backend, 0);
  summation.into(totals, pass.sums);
  summation.run([&] { for_each(backend, items, pass); });
  store.sums = totals.as<Real>();
  for_each(backend, views, store);
}

}  // namespace backlit::camera
