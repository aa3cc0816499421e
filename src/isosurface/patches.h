// The pieces of surface in one cell of a grid, for each way that its corners can lie in or out.
//
// Corner x + 2 y + 4 z is at (x, y, z). Edge 4 a + u + 2 v runs along axis a, at u on the next axis
// and v on the one after. Face 2 a + s is the one at s on axis a.
#pragma once

#include <algorithm>

#include "core/vec.h"

namespace backlit::isosurfaces {

inline constexpr int kEdges = 12;

/// The corner at which an edge starts (0) or ends (1).
BACKLIT_HD constexpr int corner_of_edge(int edge, int end) {
  const int axis = edge / 4;
  return end << axis | (edge & 1) << (axis + 1) % 3 | (edge >> 1 & 1) << (axis + 2) % 3;
}

/// `inside` has a bit for each corner.
BACKLIT_HD constexpr bool is_crossed(uint32_t inside, int edge) {
  return ((inside >> corner_of_edge(edge, 0) ^ inside >> corner_of_edge(edge, 1)) & 1) != 0;
}

/// The polygons that marching cubes would put in a cell. Where a face has two opposite corners
/// inside, the surface parts them.
struct Patches {
  uint32_t numbers : 2 * kEdges;  ///< For each edge that is crossed, that of its patch.
  uint32_t count : 3;

  /// One more than the face that a single patch crosses twice, if there is one. Never are there
  /// two.
  uint32_t tunnel : 3;

  [[nodiscard]] BACKLIT_HD int of_edge(int edge) const { return numbers >> 2 * edge & 3; }
};

class PatchTable {
 public:
  constexpr PatchTable() {
    for (uint32_t inside = 0; inside < 256; ++inside) cases_[inside] = trace(inside);
  }

  BACKLIT_HD Patches operator[](uint32_t inside) const { return cases_[inside]; }

 private:
  /// The crossed edges of a face.
  struct Crossed {
    int edges[4] = {};
    int count = 0;

    constexpr Crossed(uint32_t inside, int face) {
      for (int edge = 0; edge < kEdges; ++edge) {
        const bool on_face =
            edge / 4 != face / 2 && (corner_of_edge(edge, 0) >> face / 2 & 1) == face % 2;
        if (on_face && is_crossed(inside, edge)) edges[count++] = edge;
      }
    }
  };

  static constexpr int inner_end(uint32_t inside, int edge) {
    return corner_of_edge(edge, (inside >> corner_of_edge(edge, 0) & 1) != 0 ? 0 : 1);
  }

  static constexpr Patches trace(uint32_t inside) {
    // Each edge's label becomes the least edge that the surface leads to, from face to face.
    int labels[kEdges] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    for (int face = 0; face < 6; ++face) {
      const Crossed crossed(inside, face);
      for (int i = 0; i < crossed.count; ++i) {
        for (int j = 0; j < i; ++j) {
          const int a = crossed.edges[i];
          const int b = crossed.edges[j];
          if (crossed.count == 4 && inner_end(inside, a) != inner_end(inside, b)) continue;
          const int kept = std::min(labels[a], labels[b]);
          const int merged = std::max(labels[a], labels[b]);
          for (int& label : labels) label = label == merged ? kept : label;
        }
      }
    }

    Patches patches{};
    uint32_t numbers[kEdges] = {};
    for (int edge = 0; edge < kEdges; ++edge) {
      if (!is_crossed(inside, edge)) continue;
      numbers[edge] = labels[edge] == edge ? patches.count++ : numbers[labels[edge]];
      patches.numbers |= numbers[edge] << 2 * edge;
    }
    for (int face = 0; face < 6; ++face) {
      const Crossed crossed(inside, face);
      bool is_tunnel = crossed.count == 4;
      for (const int edge : crossed.edges) is_tunnel &= labels[edge] == labels[crossed.edges[0]];
      if (is_tunnel) patches.tunnel = face + 1;
    }
    return patches;
  }

  Patches cases_[256] = {};
};

BACKLIT_HD Patches patches_of(uint32_t inside) {
  // Without the `=`, nvcc 13 leaves the table all zero on the device, and says nothing.
  static constexpr auto kTable = PatchTable();
  return kTable[inside & 255];
}

}  // namespace backlit::isosurfaces
