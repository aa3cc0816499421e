// 3 x 3 matrices.
#pragma once

#include "core/arithmetic.h"

namespace backlit {

template <class Real>
struct Mat3 {
  Vec3<Real> x, y, z;  ///< The rows.

  /// The upper left of matrix `index` in an array of 4 x 4 ones.
  static BACKLIT_HD Mat3 corner_of(const Real* matrices, int64_t index) {
    const Real* m = matrices + 16 * index;
    return {{m[0], m[1], m[2]}, {m[4], m[5], m[6]}, {m[8], m[9], m[10]}};
  }

  BACKLIT_HD Vec3<Real> operator*(const Vec3<Real>& v) const {
    return {repeatable_dot(x, v), repeatable_dot(y, v), repeatable_dot(z, v)};
  }

  [[nodiscard]] BACKLIT_HD Mat3 transposed() const {
    return {{x.x, y.x, z.x}, {x.y, y.y, z.y}, {x.z, y.z, z.z}};
  }

  [[nodiscard]] BACKLIT_HD Mat3 inverse() const {
    const Real scale = 1 / dot(x, cross(y, z));
    return Mat3{scale * cross(y, z), scale * cross(z, x), scale * cross(x, y)}.transposed();
  }
};

}  // namespace backlit
