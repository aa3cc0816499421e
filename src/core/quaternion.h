// Rotations from quaternions (w, x, y, z) of any length, and their adjoint.
#pragma once

#include "core/matrix.h"

namespace backlit {

template <class Real>
class Rotation {
 public:
  BACKLIT_HD explicit Rotation(const Vec4<Real>& quat) : quat_(quat) {}

  /// False for a quaternion that is zero or not finite.
  [[nodiscard]] BACKLIT_HD bool is_valid() const { return quat_.inverse_length > 0; }

  /// The transposed rotation matrix: its rows are the local axes, as vectors in the world.
  [[nodiscard]] BACKLIT_HD Mat3<Real> axes() const {
    const auto [w, x, y, z] = quat_.unit;
    const Real diagonal = w * w - x * x - y * y - z * z;
    return {{diagonal + 2 * x * x, 2 * (x * y + w * z), 2 * (x * z - w * y)},
            {2 * (x * y - w * z), diagonal + 2 * y * y, 2 * (y * z + w * x)},
            {2 * (x * z + w * y), 2 * (y * z - w * x), diagonal + 2 * z * z}};
  }

  /// The quaternion's gradient, from that of a small turn about each of the local axes.
  [[nodiscard]] BACKLIT_HD Vec4<Real> backward(const Vec3<Real>& torque) const {
    // A turn by δ about the local axes multiplies the quaternion by (1, δ / 2) from the right.
    const auto [w, x, y, z] = quat_.unit;
    const Vec3<Real> v{x, y, z};
    const Vec3<Real> turn = w * torque + cross(v, torque);
    return 2 * quat_.inverse_length * Vec4<Real>{-dot(v, torque), turn.x, turn.y, turn.z};
  }

  /// The quaternion's gradient, from that of `axes()`.
  [[nodiscard]] BACKLIT_HD Vec4<Real> backward(const Mat3<Real>& grad_axes) const {
    const Mat3<Real> unit = axes();
    return backward(Vec3<Real>{dot(grad_axes.y, unit.z) - dot(grad_axes.z, unit.y),
                               dot(grad_axes.z, unit.x) - dot(grad_axes.x, unit.z),
                               dot(grad_axes.x, unit.y) - dot(grad_axes.y, unit.x)});
  }

 private:
  Normalized<Real, 4> quat_;
};

}  // namespace backlit
