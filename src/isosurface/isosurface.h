// Dual marching cubes (Nielson 2004). Each polygon that marching cubes would make becomes a vertex,
// at the mean of its corners, and each edge of the grid that the surface crosses becomes a quad.
// The mesh is closed and manifold for any values at all, and its quads are even, with no slivers.
//
// One pass reads the grid and leaves a bit for each node. The others read those bits, and the
// values next to the surface. Each vertex and quad finds its own cell, so all threads have equal
// work.
#pragma once

#include "backlit/isosurface.h"
#include "core/accumulator.h"
#include "core/sort.h"
#include "isosurface/cells.h"

namespace backlit::isosurfaces {

/// Where the surface crosses an edge: `t` of the way between two rows of the grid's arrays.
template <class Real>
struct Crossing {
  Node nodes[2];
  Real t;
  Real per_rise;  ///< Zero if `t` does not depend on the values.
};

template <class Real>
class LevelSet {
 public:
  explicit LevelSet(const ScalarGrid& grid)
      : values_(grid.values.as<Real>()),
        offsets_(grid.offsets.as<Real>()),
        size_(cast<int>(
            Vec3<int64_t>{grid.values.shape[0], grid.values.shape[1], grid.values.shape[2]})),
        level_(static_cast<Real>(grid.level)) {}

  [[nodiscard]] BACKLIT_HD bool is_empty() const {
    return min(size_.x, min(size_.y, size_.z)) == 0;
  }

  /// A bit for each node of a run that is inside.
  [[nodiscard]] BACKLIT_HD uint32_t inside(const Node& first) const {
    if (first.x == 0 || first.y == 0) return 0;
    const int64_t start = row(first);
    uint32_t bits = 0;
    for (int bit = first.z == 0; bit < min(Run::kLength, size_.z + 1 - first.z); ++bit) {
      bits |= static_cast<uint32_t>(values_[start + bit] < level_) << bit;
    }
    return bits;
  }

  /// An edge that leads out of the grid shrinks to its inner end, so a solid is capped at the
  /// sides.
  [[nodiscard]] BACKLIT_HD Crossing<Real> crossing(const Node& cell, int edge) const {
    const Node from = nearest_node(cell + corner_offset(corner_of_edge(edge, 0)));
    const Node to = nearest_node(cell + corner_offset(corner_of_edge(edge, 1)));
    const Real start = values_[row(from)];
    const Real rise = values_[row(to)] - start;
    const bool defined = is_finite(rise) && is_finite(1 / rise);
    return {{from, to}, defined ? (level_ - start) / rise : Real(0.5), defined ? 1 / rise : 0};
  }

  [[nodiscard]] BACKLIT_HD Vec3<Real> point(const Crossing<Real>& at) const {
    const Vec3<Real> from = position(at.nodes[0]);
    return from + at.t * (position(at.nodes[1]) - from);
  }

  BACKLIT_HD void point_backward(const Crossing<Real>& at, const Vec3<Real>& grad,
                                 const Accumulator<Real>& grad_values,
                                 const Accumulator<Real>& grad_offsets) const {
    const Real grad_level = at.per_rise * dot(grad, position(at.nodes[1]) - position(at.nodes[0]));
    BACKLIT_UNROLL
    for (int end = 0; end < 2; ++end) {
      const Real weight = end == 0 ? 1 - at.t : at.t;
      if (grad_values) grad_values.add(row(at.nodes[end]), -weight * grad_level);
      if (grad_offsets) grad_offsets.add_row(row(at.nodes[end]), weight * grad);
    }
  }

 private:
  [[nodiscard]] BACKLIT_HD Node nearest_node(const Node& node) const {
    return min(max(node, Node{1, 1, 1}), size_);
  }

  [[nodiscard]] BACKLIT_HD int64_t row(const Node& node) const {
    return (int64_t{node.x - 1} * size_.y + node.y - 1) * size_.z + node.z - 1;
  }

  [[nodiscard]] BACKLIT_HD Vec3<Real> position(const Node& node) const {
    const Vec3<Real> rest = cast<Real>(node - Node{1, 1, 1});
    return offsets_ == nullptr ? rest : rest + load_row<3>(offsets_, row(node));
  }

  const Real* values_;
  const Real* offsets_;
  Vec3<int> size_;
  Real level_;
};

/// Fills the index, and `counts` with the numbers of vertices and triangles.
template <class Real>
struct BuildIndex {
  LevelSet<Real> level_set;
  Cells cells;
  int32_t* counts;

  struct Classify {
    LevelSet<Real> level_set;
    Cells cells;

    BACKLIT_HD void operator()(int64_t number) const {
      cells.run(number).inside = level_set.inside(cells.first_cell(static_cast<int>(number)));
    }
  };

  struct Count {
    Cells cells;
    int64_t* sums[2];

    BACKLIT_HD void operator()(int64_t number) const {
      const Node first = cells.first_cell(static_cast<int>(number));
      uint32_t mixed = 0;
      BACKLIT_UNROLL
      for (int corner = 1; corner < 8; ++corner)
        mixed |= cells.inside(first, 0) ^ cells.inside(first, corner);

      Run counted{};
      for (; mixed != 0; mixed &= mixed - 1) {
        const int bit = lowest_bit(mixed);
        const uint32_t count = cells.patches(first + bit * unit(2)).count;
        BACKLIT_UNROLL
        for (int k = 0; k < 3; ++k) counted.vertex_counts[k] |= (count >> k & 1) << bit;
      }
      int quads = 0;
      BACKLIT_UNROLL
      for (int k = 0; k < 3; ++k) {
        cells.run(number).vertex_counts[k] = counted.vertex_counts[k];
        quads += count_bits(cells.crossed(first, k));
      }
      sums[kVertex][number] = counted.vertices_in(~0U);
      sums[kQuad][number] = quads;
    }
  };

  /// Numbers that do not fit saturate, and so exceed any capacity.
  struct Number {
    Cells cells;
    const int64_t* sums[2];
    int32_t* counts;

    BACKLIT_HD void operator()(int64_t number) const {
      const auto saturated = [](int64_t n) {
        return static_cast<int32_t>(min<int64_t>(n, INT32_MAX));
      };
      if (number == cells.run_count()) {
        cells.run(number) = {};
        counts[0] = saturated(sums[kVertex][number]);
        counts[1] = saturated(2 * sums[kQuad][number]);
      }
      for (const Element kind : {kVertex, kQuad})
        cells.run(number).first[kind] = saturated(sums[kind][number]);
    }
  };

  template <class Backend>
  void run(Backend& backend) const {
    const int64_t records = int64_t{cells.run_count()} + 1;
    auto* const vertices = backend.template scratch<int64_t>(2 * records);
    auto* const quads = vertices + records;
    backend.fill_bytes(vertices, 0, 2 * records * sizeof(int64_t));
    for_each(backend, records - 1, Classify{level_set, cells});
    for_each(backend, records - 1, Count{cells, {vertices, quads}});
    exclusive_scan(backend, vertices, vertices, records);
    exclusive_scan(backend, quads, quads, records);
    for_each(backend, records, Number{cells, {vertices, quads}, counts});
  }
};

/// A surface, and the room that it is given. One that does not fit has no elements at all.
template <class Real>
struct Surface {
  LevelSet<Real> level_set;
  Cells cells;
  int vertex_capacity;
  int triangle_capacity;

  [[nodiscard]] BACKLIT_HD bool fits() const {
    return cells.total(kVertex) <= vertex_capacity && cells.total(kQuad) <= triangle_capacity / 2;
  }

  /// Calls `body(crossing, count)` for the crossings whose mean a vertex is.
  template <class Body>
  BACKLIT_HD void for_each_crossing(int vertex, const Body& body) const {
    if (!fits() || vertex >= cells.total(kVertex) || level_set.is_empty()) return;
    const auto [cell, patch] = cells.place_of_vertex(vertex);
    const uint32_t inside = cells.corners(cell);
    const Patches patches = cells.patches(cell);
    uint32_t edges = 0;
    BACKLIT_UNROLL
    for (int edge = 0; edge < kEdges; ++edge) {
      if (is_crossed(inside, edge) && patches.of_edge(edge) == patch) edges |= 1U << edge;
    }
    const auto count = static_cast<Real>(count_bits(edges));
    for (; edges != 0; edges &= edges - 1) body(level_set.crossing(cell, lowest_bit(edges)), count);
  }

  /// Anticlockwise seen from outside; zeros if there is no such quad.
  [[nodiscard]] BACKLIT_HD Vec4<int> quad(int number) const {
    Vec4<int> ring{};
    if (!fits() || number >= cells.total(kQuad)) return ring;
    const auto [node, axis] = cells.place_of_quad(number);
    if (axis < 0) return ring;
    BACKLIT_UNROLL
    for (int k = 0; k < 4; ++k) {
      const int u = k == 0 || k == 3;
      const int v = k < 2;
      const Node cell = node - u * unit((axis + 1) % 3) - v * unit((axis + 2) % 3);
      ring[k] = cells.vertex(cell, 4 * axis + u + 2 * v);
    }
    if ((cells.corners(node) & 1) == 0) swap(ring.y, ring.w);
    return ring;
  }
};

/// Each element writes the vertex, and the two triangles, that have its number.
template <class Real>
struct Extract {
  Surface<Real> surface;
  Real* vertices;
  int32_t* triangles;

  BACKLIT_HD void operator()(int64_t element) const {
    const auto number = static_cast<int>(element);
    if (element < surface.vertex_capacity) {
      const Real start = surface.fits() ? 0 : std::numeric_limits<Real>::quiet_NaN();
      Vec3<Real> sum{start, start, start};
      Real divisor = 1;
      surface.for_each_crossing(number, [&](const Crossing<Real>& at, Real count) {
        sum += surface.level_set.point(at);
        divisor = count;
      });
      // A true division, so that caps lie exactly on the grid's sides.
      store_row(vertices, element, Vec3<Real>{sum.x / divisor, sum.y / divisor, sum.z / divisor});
    }
    if (2 * element >= surface.triangle_capacity) return;
    const auto [a, b, c, d] = surface.quad(number);
    store_row(triangles, 2 * element, Vec3<int>{a, b, c});
    if (2 * element + 1 < surface.triangle_capacity)
      store_row(triangles, 2 * element + 1, Vec3<int>{a, c, d});
  }

  template <class Backend>
  void run(Backend& backend) const {
    for_each(backend, max(surface.vertex_capacity, divide_up(surface.triangle_capacity, 2)), *this);
  }
};

template <class Real>
struct ExtractBackward {
  Surface<Real> surface;
  const Real* grad_vertices;
  Accumulator<Real> grad_values;
  Accumulator<Real> grad_offsets;

  BACKLIT_HD void operator()(int64_t vertex) const {
    const Vec3<Real> grad = load_row<3>(grad_vertices, vertex);
    surface.for_each_crossing(static_cast<int>(vertex), [&](const Crossing<Real>& at, Real count) {
      surface.level_set.point_backward(at, 1 / count * grad, grad_values, grad_offsets);
    });
  }

  template <class Backend>
  void run(Backend& backend) const {
    for_each(backend, surface.vertex_capacity, *this);
  }
};

}  // namespace backlit::isosurfaces
