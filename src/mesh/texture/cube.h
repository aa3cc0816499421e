// The faces of a cube map: +x, -x, +y, -y, +z, -z, oriented as in OpenGL.
#pragma once

#include "core/vec.h"

namespace backlit::mesh::cube {

/// The face of the greatest component. On ties x beats y, and y beats z.
template <class T>
BACKLIT_HD int face_of(const Vec3<T>& d) {
  if (abs(d.z) > abs(d.x) && abs(d.z) > abs(d.y)) return d.z < 0 ? 5 : 4;
  if (abs(d.y) > abs(d.x)) return d.y < 0 ? 3 : 2;
  return d.x < 0 ? 1 : 0;
}

/// A direction along the face's columns, along its rows, and out of it.
template <class T>
BACKLIT_HD Vec3<T> to_face(int face, const Vec3<T>& d) {
  const T sign = face % 2 == 0 ? 1 : -1;
  if (face < 2) return {-sign * d.z, -d.y, sign * d.x};
  if (face < 4) return {d.x, sign * d.z, sign * d.y};
  return {sign * d.x, -d.y, sign * d.z};
}

/// The inverse of `to_face`, and so also its adjoint.
template <class T>
BACKLIT_HD Vec3<T> from_face(int face, const Vec3<T>& q) {
  const T sign = face % 2 == 0 ? 1 : -1;
  if (face < 2) return {sign * q.z, -q.y, -sign * q.x};
  if (face < 4) return {q.x, sign * q.z, sign * q.y};
  return {sign * q.x, -q.y, sign * q.z};
}

/// The index, in [6, size, size], of a texel that may lie one step beyond its face. Beyond a corner
/// there is none, and the result is -1.
BACKLIT_HD_COLD int texel_index(int face, int x, int y, int size) {
  const bool beyond_x = x < 0 || x >= size;
  const bool beyond_y = y < 0 || y >= size;
  if (beyond_x && beyond_y) return -1;
  if (beyond_x || beyond_y) {
    // Take the texel's centre in half texels from the cube's, and fold it over the edge.
    const Vec3<int> folded{clamp(2 * x + 1 - size, -size, size),
                           clamp(2 * y + 1 - size, -size, size), size - 1};
    const Vec3<int> direction = from_face(face, folded);
    face = face_of(direction);
    const Vec3<int> on_face = to_face(face, direction);
    x = (on_face.x + size - 1) / 2;
    y = (on_face.y + size - 1) / 2;
  }
  return (face * size + y) * size + x;
}

}  // namespace backlit::mesh::cube
