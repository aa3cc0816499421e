// Which nodes of a grid are inside the surface, and the numbers of the vertices and quads that
// follow.
//
// The grid has a border of nodes that are outside, so the surface is always closed. Node (1, 1, 1)
// is the first of the grid proper. A cell is named by its lowest node, and owns the three edges
// that start there. The index has a record for each run of 32 cells along z.
#pragma once

#include "backlit/array.h"
#include "isosurface/patches.h"

namespace backlit::isosurfaces {

using Node = Vec3<int>;

BACKLIT_HD Node unit(int axis) { return {axis == 0, axis == 1, axis == 2}; }
BACKLIT_HD Node corner_offset(int corner) { return {corner & 1, corner >> 1 & 1, corner >> 2}; }

enum Element : uint8_t { kVertex, kQuad };

struct Run {
  static constexpr int kLength = 32;
  static constexpr int kWords = 6;

  uint32_t inside;            ///< A bit for each cell's lowest node.
  uint32_t vertex_counts[3];  ///< Word k has bit k of each cell's number of vertices.
  int32_t first[2];           ///< For each `Element`, how many the earlier runs have.

  /// How many vertices the cells with a bit in `cells` have.
  [[nodiscard]] BACKLIT_HD int vertices_in(uint32_t cells) const {
    return count_bits(vertex_counts[0] & cells) + 2 * count_bits(vertex_counts[1] & cells) +
           4 * count_bits(vertex_counts[2] & cells);
  }
};
static_assert(sizeof(Run) == Run::kWords * sizeof(int32_t));

/// One of a cell's vertices, or the axis of one of its quads. `which` is -1 if there is none such.
struct Place {
  Node cell;
  int which;
};

class Cells {
 public:
  /// For sides that are numbers, or `Formula`s. A last record holds the totals.
  template <class Size>
  static Size record_count(const Size& x, const Size& y, const Size& z) {
    return (x + 1) * (y + 1) * divide_up(z + 1, Run::kLength) + 1;
  }

  Cells(const Shape& nodes, const void* index)
      : runs_(static_cast<Run*>(const_cast<void*>(index))),
        size_{static_cast<int>(nodes[0] + 1), static_cast<int>(nodes[1] + 1),
              static_cast<int>(divide_up(nodes[2] + 1, Run::kLength))} {}

  [[nodiscard]] BACKLIT_HD int run_count() const { return size_.x * size_.y * size_.z; }
  [[nodiscard]] BACKLIT_HD Run& run(int64_t number) const { return runs_[number]; }
  [[nodiscard]] BACKLIT_HD int total(Element kind) const { return runs_[run_count()].first[kind]; }

  [[nodiscard]] BACKLIT_HD Node first_cell(int number) const {
    const int row = number / size_.z;
    return {row / size_.y, row % size_.y, number % size_.z * Run::kLength};
  }

  /// For the run that starts at `first`, a bit for each cell whose `corner` is inside.
  [[nodiscard]] BACKLIT_HD uint32_t inside(const Node& first, int corner) const {
    const Node row = first + corner_offset(corner & 3);
    const uint32_t bits = run_of(row).inside;
    if (corner < 4) return bits;
    return bits >> 1 | run_of(row + Run::kLength * unit(2)).inside << (Run::kLength - 1);
  }

  /// The same for the cells whose own edge along an axis is crossed.
  [[nodiscard]] BACKLIT_HD uint32_t crossed(const Node& first, int axis) const {
    return inside(first, 0) ^ inside(first, 1 << axis);
  }

  /// A bit for each of a cell's corners that is inside.
  [[nodiscard]] BACKLIT_HD uint32_t corners(const Node& cell) const {
    uint32_t bits = 0;
    BACKLIT_UNROLL
    for (int corner = 0; corner < 8; ++corner) {
      const Node node = cell + corner_offset(corner);
      bits |= (run_of(node).inside >> bit_of(node) & 1) << corner;
    }
    return bits;
  }

  /// Where two cells' tunnels meet, four quads would share an edge. Both then join the corners of
  /// that face instead of parting them, which cuts each tunnel in two (Wenger 2013).
  [[nodiscard]] BACKLIT_HD Patches patches(const Node& cell) const {
    const uint32_t bits = corners(cell);
    const Patches own = patches_of(bits);
    if (own.tunnel == 0) return own;
    const int face = own.tunnel - 1;
    const Node neighbour = cell + (face % 2 == 0 ? -1 : 1) * unit(face / 2);
    return patches_of(corners(neighbour)).tunnel == (face ^ 1) + 1 ? patches_of(~bits)
                                                                   : Patches(own);
  }

  /// The number of the vertex whose patch crosses this edge of a cell.
  [[nodiscard]] BACKLIT_HD int vertex(const Node& cell, int edge) const {
    const Run own = run_of(cell);
    const uint32_t earlier = own.vertices_in((1U << bit_of(cell)) - 1);
    return static_cast<int>(own.first[kVertex] + earlier + patches(cell).of_edge(edge));
  }

  [[nodiscard]] BACKLIT_HD Place place_of_vertex(int vertex) const {
    const int number = run_with(kVertex, vertex);
    const Run own = runs_[number];
    auto rank = int64_t{vertex} - own.first[kVertex];
    for (int bit = 0; bit < Run::kLength && rank >= 0; ++bit) {
      const int count = own.vertices_in(1U << bit);
      if (rank < count) return {first_cell(number) + bit * unit(2), static_cast<int>(rank)};
      rank -= count;
    }
    return {{}, -1};
  }

  /// Within a run, quads are in the order of their axes.
  [[nodiscard]] BACKLIT_HD Place place_of_quad(int quad) const {
    const int number = run_with(kQuad, quad);
    const Node first = first_cell(number);
    auto rank = int64_t{quad} - runs_[number].first[kQuad];
    for (int axis = 0; axis < 3; ++axis) {
      for (uint32_t bits = crossed(first, axis); bits != 0; bits &= bits - 1) {
        if (rank-- == 0) return {first + lowest_bit(bits) * unit(2), axis};
      }
    }
    return {{}, -1};
  }

 private:
  static BACKLIT_HD int bit_of(const Node& node) { return node.z & (Run::kLength - 1); }

  /// Empty beyond the grid.
  [[nodiscard]] BACKLIT_HD Run run_of(const Node& node) const {
    const int z = node.z / Run::kLength;
    const bool exists =
        (node.x | node.y | node.z) >= 0 && node.x < size_.x && node.y < size_.y && z < size_.z;
    return exists ? Run(runs_[(node.x * size_.y + node.y) * size_.z + z]) : Run{};
  }

  /// The last run that starts at or before an element.
  [[nodiscard]] BACKLIT_HD int run_with(Element kind, int element) const {
    int low = 0;
    for (int high = run_count(); high - low > 1;) {
      const int middle = low + (high - low) / 2;
      if (runs_[middle].first[kind] <= element) low = middle;
      else high = middle;
    }
    return low;
  }

  Run* runs_;
  Vec3<int> size_;  ///< In runs.
};

}  // namespace backlit::isosurfaces
