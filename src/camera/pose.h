// Where a camera stands: the map p = W x + t from the world to its frame. W need not be a rotation.
#pragma once

#include "core/matrix.h"

namespace backlit::camera {

/// The gradient of the three rows of [W t].
template <class Real>
using PoseGradient = Vec<Real, 12>;

template <class Real>
struct Pose {
  Mat3<Real> linear;
  Vec3<Real> translation;

  /// Matrix `view` of an array [N, 4, 4].
  static BACKLIT_HD Pose of(const Real* world_to_camera, int64_t view) {
    const Real* m = world_to_camera + 16 * view;
    return {Mat3<Real>::corner_of(world_to_camera, view), {m[3], m[7], m[11]}};
  }

  [[nodiscard]] BACKLIT_HD Vec3<Real> to_camera(const Vec3<Real>& point) const {
    return linear * point + translation;
  }

  /// The camera's centre in the world.
  [[nodiscard]] BACKLIT_HD Vec3<Real> position() const { return -(linear.inverse() * translation); }

  /// What the gradient of W x + w t gives to the pose: w is 1 for a point and 0 for a direction.
  static BACKLIT_HD PoseGradient<Real> backward(const Vec3<Real>& x, Real w,
                                                const Vec3<Real>& grad_local) {
    PoseGradient<Real> grad;
    BACKLIT_UNROLL
    for (int i = 0; i < 12; ++i) grad[i] = grad_local[i / 4] * (i % 4 < 3 ? x[i % 4] : w);
    return grad;
  }
};

}  // namespace backlit::camera
