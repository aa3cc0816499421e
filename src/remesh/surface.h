// A triangle mesh on the host, as decimation and unwrapping take it.
#pragma once

#include <vector>

#include "core/vec.h"

namespace backlit::remesh {

using Point = Vec3<double>;
using Point2 = Vec2<double>;
using Triangle = Vec3<int>;

template <int N>
double length(const Vec<double, N>& vector) {
  return sqrt(dot(vector, vector));
}

/// A triangle's normal times its area.
inline Point area_vector(const Point& a, const Point& b, const Point& c) {
  return 0.5 * cross(b - a, c - a);
}

/// Half-edge 3 t + k runs from corner k of triangle t to the next.
inline int next_of(int half_edge) { return half_edge % 3 == 2 ? half_edge - 2 : half_edge + 1; }
inline int previous_of(int half_edge) { return next_of(next_of(half_edge)); }

struct Surface {
  std::vector<Point> points;
  std::vector<Triangle> triangles;

  [[nodiscard]] int triangle_count() const { return static_cast<int>(triangles.size()); }
  [[nodiscard]] int start(int half_edge) const { return triangles[half_edge / 3][half_edge % 3]; }
  [[nodiscard]] int end(int half_edge) const { return start(next_of(half_edge)); }
  [[nodiscard]] Point edge(int half_edge) const {
    return points[end(half_edge)] - points[start(half_edge)];
  }
  [[nodiscard]] Point area_vector(int triangle) const {
    const auto [a, b, c] = triangles[triangle];
    return remesh::area_vector(points[a], points[b], points[c]);
  }

  /// For each half-edge, the one that runs the other way. It is -1 on a boundary, and where more
  /// than two triangles meet.
  [[nodiscard]] std::vector<int> twins() const;
};

}  // namespace backlit::remesh
