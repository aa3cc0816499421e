// Trilinear lookup in a grid whose outermost nodes lie on the faces of the cube [-1, 1]^3.
#pragma once

#include "core/storage.h"
#include "volumes/field/box.h"

namespace backlit::volumes {

/// Corner c of a cell is its upper node along x if c & 1, along y if c & 2, and along z if c & 4.
inline constexpr int kCorners = 8;

template <class Real, int N>
using Corners = Vec<Vec<Real, N>, kCorners>;

/// A cell, by its corner 0.
template <class Real>
struct Cell {
  uint32_t node;
  Vec3<Real> coordinates;
};

/// The cell that a point reads, with the weights of its lower and upper nodes along each axis.
template <class Real>
struct Stencil {
  uint32_t node;
  Vec2<Real> weights[3];
  Vec2<Real> slopes[3];  ///< The weights' derivatives, per cell.

  [[nodiscard]] BACKLIT_HD Real weight(int corner) const {
    return weights[0][corner & 1] * (weights[1][corner >> 1 & 1] * weights[2][corner >> 2]);
  }
};

template <class Real>
struct VoxelGrid {
  Vec3<Real> half_cells;  ///< Cells per unit of local length.
  Vec3<uint32_t> last_cell;
  Vec3<uint32_t> strides;  ///< In nodes; zero along an axis that has only one.
  uint32_t nodes;

  static VoxelGrid with_sizes(const Vec3<int32_t>& sizes) {
    VoxelGrid grid{{}, {}, {}, 1};
    for (int j = 0; j < 3; ++j) {
      grid.half_cells[j] = static_cast<Real>(sizes[j] - 1) / 2;
      grid.last_cell[j] = max(sizes[j] - 2, 0);
      grid.strides[j] = sizes[j] > 1 ? grid.nodes : 0;
      grid.nodes *= sizes[j];
    }
    return grid;
  }

  [[nodiscard]] BACKLIT_HD Real coordinate(const Vec3<Real>& point, int axis) const {
    return point[axis] * half_cells[axis] + half_cells[axis];
  }

  /// From corner 0 to another, in nodes.
  [[nodiscard]] BACKLIT_HD uint32_t offset(int corner) const {
    return (corner & 1) * strides.x + (corner >> 1 & 1) * strides.y + (corner >> 2) * strides.z;
  }

  /// A node's number in the whole batch.
  [[nodiscard]] BACKLIT_HD int64_t row(BoxId box, uint32_t node) const {
    return static_cast<int64_t>(uint64_t{box} * nodes + node);
  }

  /// The nearest that exists.
  [[nodiscard]] BACKLIT_HD Cell<Real> cell_of(const Vec3<Real>& point) const {
    Cell<Real> cell{};
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      const uint32_t index = round_down(coordinate(point, j), last_cell[j]);
      cell.node += index * strides[j];
      cell.coordinates[j] = static_cast<Real>(index);
    }
    return cell;
  }

  /// Beyond the faces, values fall to zero within one cell.
  template <bool kMayBeOutside>
  [[nodiscard]] BACKLIT_HD Stencil<Real> stencil(const Vec3<Real>& point,
                                                 const Cell<Real>& cell) const {
    Stencil<Real> stencil{cell.node};
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      const Real f = coordinate(point, j) - cell.coordinates[j];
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

  /// The corners of the cell at `node`.
  template <int N, class Reader>
  [[nodiscard]] BACKLIT_HD Corners<Real, N> read(Reader reader, BoxId box, uint32_t node) const {
    reader.data += row(box, node) * N;
    Corners<Real, N> corners;
    const auto read_pairs = [&](int upper) {
      BACKLIT_UNROLL
      for (int c = 0; c < kCorners; c += 2) {
        Reader pair = reader;
        pair.data += offset(c) * N;
        corners[c] = pair.template row<N>(0);
        corners[c + 1] = pair.template row<N>(upper);
      }
    };
    // With the stride a constant, each pair needs only one address.
    if (strides.x != 0) read_pairs(1);
    else read_pairs(0);
    return corners;
  }

  template <int N>
  static BACKLIT_HD Vec<Real, N> blend(const Stencil<Real>& stencil,
                                       const Corners<Real, N>& corners) {
    Vec<Real, N> value = stencil.weight(0) * corners[0];
    BACKLIT_UNROLL
    for (int c = 1; c < kCorners; ++c) value += stencil.weight(c) * corners[c];
    return value;
  }

  /// The gradient of the point. That of corner c is `stencil.weight(c) * grad_value`.
  template <int N>
  [[nodiscard]] BACKLIT_HD Vec3<Real> blend_backward(const Stencil<Real>& stencil,
                                                     const Corners<Real, N>& corners,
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
  /// To a whole number from 0 to `last`, whatever `u` is.
  static BACKLIT_HD uint32_t round_down(Real u, uint32_t last) {
#if defined(__CUDA_ARCH__)
    if constexpr (std::is_same_v<Real, float>) return min(__float2uint_rz(u), last);
#endif
    return static_cast<uint32_t>(clamp(u, Real(0), static_cast<Real>(last)));
  }

  static BACKLIT_HD Real tent(Real v) { return max(1 - abs(v), Real(0)); }

  /// At a kink, the slope above it.
  static BACKLIT_HD Real tent_slope(Real v) {
    return v >= -1 && v < 1 ? (v < 0 ? Real(1) : Real(-1)) : Real(0);
  }
};

}  // namespace backlit::volumes
