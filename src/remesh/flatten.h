// Laying a piece of a surface flat.
#pragma once

#include <optional>
#include <utility>

#include "remesh/surface.h"

namespace backlit::remesh {

/// A point's coordinates along a unit vector, and across it.
inline Point2 along(const Point2& axis, const Point2& point) {
  return {dot(axis, point), cross(axis, point)};
}

/// Connected triangles, known only by their lengths and by how they are glued.
struct Piece {
  std::vector<int> twins;       ///< For each half-edge; -1 on the piece's boundary.
  std::vector<double> lengths;  ///< For each half-edge. Every triangle must have area.
};

/// A piece in the plane, without overlap, at about its own size. The least rectangle round it is
/// upright and has its lower corner at the origin.
struct Layout {
  std::vector<Point2> points;
  std::vector<int> corners;  ///< The point at the start of each half-edge.
  std::vector<int> outline;  ///< Points, anticlockwise.
  Point2 size{};             ///< Of the rectangle.
  double area = 0;

  /// Edge i of the outline, as its start and the way to its end.
  [[nodiscard]] std::pair<Point2, Point2> side(size_t i) const {
    return {points[outline[i]], points[outline[(i + 1) % outline.size()]] - points[outline[i]]};
  }

  /// The lower and upper corner of the rectangle round it that lies along a unit vector.
  [[nodiscard]] std::pair<Point2, Point2> bounds_along(const Point2& axis) const {
    Point2 lower = along(axis, points[outline[0]]);
    Point2 upper = lower;
    for (const int v : outline) {
      lower = min(lower, along(axis, points[v]));
      upper = max(upper, along(axis, points[v]));
    }
    return {lower, upper};
  }
};

/// Fails unless the piece is a disc that can be flattened with little stretch, into a shape that
/// packs well. A single triangle never fails.
std::optional<Layout> flatten(const Piece& piece);

}  // namespace backlit::remesh
