// Trilinear lookup in a grid whose outermost nodes lie on the faces of the cube [-1, 1]^3.
#pragma once

#include "core/storage.h"

namespace backlit::volumes {

/// Corner c of a cell is its upper node along x if c & 1, along y if c & 2, and along z if c & 4.
inline constexpr int kCorners = 8;

/// The cell that a point reads, with the weights of its lower and upper nodes along each axis.
template <class Real>
struct Stencil {
  int32_t node;  ///< Of corner 0.
  Vec2<Real> weights[3];
  Vec2<Real> slopes[3];  ///< The weights' derivatives, per cell.

  [[nodiscard]] BACKLIT_HD Real weight(int corner) const {
    return weights[0][corner & 1] * (weights[1][corner >> 1 & 1] * weights[2][corner >> 2]);
  }
};

template <class Real>
struct VoxelGrid {
  Vec3<Real> half_cells;  ///< Cells per unit of local length.
  Vec3<Real> last_cell;
  Vec3<int32_t> strides;  ///< In nodes; zero along an axis that has only one.
  int32_t nodes;

  static VoxelGrid with_sizes(const Vec3<int32_t>& sizes) {
    VoxelGrid grid{{}, {}, {}, 1};
    for (int j = 0; j < 3; ++j) {
      grid.half_cells[j] = static_cast<Real>(sizes[j] - 1) / 2;
      grid.last_cell[j] = static_cast<Real>(max(sizes[j] - 2, 0));
      grid.strides[j] = sizes[j] > 1 ? grid.nodes : 0;
      grid.nodes *= sizes[j];
    }
    return grid;
  }

  [[nodiscard]] BACKLIT_HD Real coordinate(const Vec3<Real>& point, int axis) const {
    return point[axis] * half_cells[axis] + half_cells[axis];
  }

  [[nodiscard]] BACKLIT_HD int32_t offset(int corner) const {
    return (corner & 1) * strides.x + (corner >> 1 & 1) * strides.y + (corner >> 2) * strides.z;
  }

  /// Beyond the faces, values fall to zero within one cell. The nodes of a stencil always exist.
  template <bool kMayBeOutside>
  [[nodiscard]] BACKLIT_HD Stencil<Real> stencil(const Vec3<Real>& point) const {
    Stencil<Real> stencil{};
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      const Real u = coordinate(point, j);
      const auto cell = static_cast<int32_t>(clamp(u, Real(0), last_cell[j]));
      const Real f = u - static_cast<Real>(cell);
      stencil.node += cell * strides[j];
      if constexpr (kMayBeOutside) {
        stencil.weights[j] = {tent(f), tent(f - 1)};
        stencil.slopes[j] = {tent_slope(f), tent_slope(f - 1)};
      } else {
        stencil.weights[j] = {1 - f, f};
        stencil.slopes[j] = {-1, 1};
      }
    }
    return stencil;
  }

  /// The nodes of a stencil, in the grid of box number `box`.
  template <int N, class Reader>
  [[nodiscard]] BACKLIT_HD Vec<Vec<Real, N>, kCorners> read(Reader reader, int64_t box,
                                                            const Stencil<Real>& stencil) const {
    reader.data += (box * nodes + stencil.node) * N;
    Vec<Vec<Real, N>, kCorners> corners;
    BACKLIT_UNROLL
    for (int c = 0; c < kCorners; ++c) corners[c] = reader.template row<N>(offset(c));
    return corners;
  }

  template <int N>
  static BACKLIT_HD Vec<Real, N> blend(const Stencil<Real>& stencil,
                                       const Vec<Vec<Real, N>, kCorners>& corners) {
    Vec<Real, N> value = stencil.weight(0) * corners[0];
    BACKLIT_UNROLL
    for (int c = 1; c < kCorners; ++c) value += stencil.weight(c) * corners[c];
    return value;
  }

  /// The gradient of the point. That of corner c is `stencil.weight(c) * grad_value`.
  template <int N>
  [[nodiscard]] BACKLIT_HD Vec3<Real> blend_backward(const Stencil<Real>& stencil,
                                                     const Vec<Vec<Real, N>, kCorners>& corners,
                                                     const Vec<Real, N>& grad_value) const {
    // Collapse x, then y, then z, carrying the derivatives along the axes already collapsed.
    const auto& w = stencil.weights;
    const auto& slope = stencil.slopes;
    Vec2<Real> value, along_x, along_y;
    BACKLIT_UNROLL
    for (int z = 0; z < 2; ++z) {
      Vec2<Real> row, row_along_x;
      BACKLIT_UNROLL
      for (int y = 0; y < 2; ++y) {
        const Vec2<Real> pair{dot(corners[4 * z + 2 * y], grad_value),
                              dot(corners[4 * z + 2 * y + 1], grad_value)};
        row[y] = dot(w[0], pair);
        row_along_x[y] = dot(slope[0], pair);
      }
      value[z] = dot(w[1], row);
      along_x[z] = dot(w[1], row_along_x);
      along_y[z] = dot(slope[1], row);
    }
    return half_cells * Vec3<Real>{dot(w[2], along_x), dot(w[2], along_y), dot(slope[2], value)};
  }

 private:
  static BACKLIT_HD Real tent(Real v) { return max(1 - abs(v), Real(0)); }

  /// At a kink, the slope above it.
  static BACKLIT_HD Real tent_slope(Real v) {
    return v >= -1 && v < 1 ? (v < 0 ? Real(1) : Real(-1)) : Real(0);
  }
};

}  // namespace backlit::volumes
