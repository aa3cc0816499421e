// Reading a mesh. Every index is checked on its way, so corrupt ones never lead out of bounds.
#pragma once

#include "backlit/mesh.h"
#include "mesh/pixels.h"

namespace backlit::mesh {

/// Reads int32 or int64. Values that do not fit in 32 bits saturate, and so stay out of range.
struct IndexReader {
  IndexReader() = default;
  explicit IndexReader(const Array& array) : data(array.data), wide(array.dtype == Dtype::Int64) {}

  template <int N>
  [[nodiscard]] BACKLIT_HD Vec<int, N> row(int64_t index) const {
    if (!wide) return load_row<N>(static_cast<const int32_t*>(data), index);
    Vec<int, N> values;
    BACKLIT_UNROLL
    for (int i = 0; i < N; ++i) {
      const int64_t value = static_cast<const int64_t*>(data)[index * N + i];
      values[i] = static_cast<int>(clamp<int64_t>(value, INT32_MIN, INT32_MAX));
    }
    return values;
  }

  const void* data = nullptr;
  bool wide = false;
};

struct Triangles {
  Triangles() = default;
  explicit Triangles(const Array& array)
      : indices(array), count(static_cast<int>(array.shape[0])) {}

  /// The triangle's vertex indices, or -1s if there is no such triangle.
  BACKLIT_HD Corners<int> operator[](int triangle) const {
    return in_range(triangle, count) ? indices.row<3>(triangle) : Corners<int>{-1, -1, -1};
  }

  IndexReader indices;
  int count = 0;
};

/// The rows of a per-vertex array [V, C], [1, V, C] or [N, V, C].
struct VertexRows {
  VertexRows() = default;
  explicit VertexRows(const Shape& shape)
      : count(static_cast<int>(shape[-2])),
        per_image(shape.rank() == 3 && shape[0] > 1 ? count : 0) {}

  [[nodiscard]] BACKLIT_HD bool has(const Corners<int>& vertices) const {
    return in_range(vertices.x, count) && in_range(vertices.y, count) &&
           in_range(vertices.z, count);
  }

  [[nodiscard]] BACKLIT_HD int64_t row(int image, int vertex) const {
    return int64_t{image} * per_image + vertex;
  }

  [[nodiscard]] BACKLIT_HD Corners<int64_t> rows(int image, const Corners<int>& vertices) const {
    return {row(image, vertices.x), row(image, vertices.y), row(image, vertices.z)};
  }

  int count = 0;
  int per_image = 0;
};

template <class Real>
struct Geometry {
  explicit Geometry(const Mesh& mesh)
      : positions(mesh.positions.as<Real>()),
        vertices(mesh.positions.shape),
        triangles(mesh.triangles) {}

  [[nodiscard]] BACKLIT_HD Vec4<Real> position(int image, int vertex) const {
    return load_row<4>(positions, vertices.row(image, vertex));
  }

  [[nodiscard]] BACKLIT_HD Corners<Vec4<Real>> corners(int image, const Corners<int>& of) const {
    return {position(image, of.x), position(image, of.y), position(image, of.z)};
  }

  const Real* positions;
  VertexRows vertices;
  Triangles triangles;
};

}  // namespace backlit::mesh
