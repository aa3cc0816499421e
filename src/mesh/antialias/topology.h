// What lies across each edge of each triangle.
//
// An edge's wings are the distinct third vertices of the triangles that contain it. The first two,
// in the order of the triangles, face each other; any others face nothing. Three passes over a hash
// table find them, in linear time for any mesh and with the same result for any order of threads.
// Half-edge 3 t + k is the edge of triangle t that lies opposite its vertex k.
#pragma once

#include "core/atomic.h"
#include "mesh/geometry.h"

namespace backlit::mesh {

enum class Across : uint8_t { Triangle, Vertex };

struct TopologyBuilder {
  static constexpr uint32_t kNone = ~0U;

  Triangles triangles;
  Across across;
  uint32_t* table;  ///< Each edge's first half-edge.
  uint32_t slot_mask;
  uint32_t* seconds;  ///< At an edge's first half-edge, the first one with another wing.

  /// Per half-edge: its slot after the first pass, its edge's first half-edge after the second, and
  /// the result after the third.
  uint32_t* links;

  struct HalfEdge {
    int low, high, wing;
  };

  static BACKLIT_HD HalfEdge half_edge(const Corners<int>& vertices, int k) {
    const int a = vertices[(k + 1) % 3];
    const int b = vertices[(k + 2) % 3];
    return {min(a, b), max(a, b), vertices[k]};
  }

  [[nodiscard]] BACKLIT_HD HalfEdge half_edge(uint32_t index) const {
    return half_edge(triangles[static_cast<int>(index / 3)], static_cast<int>(index % 3));
  }

  static BACKLIT_HD uint32_t scramble(uint32_t x) {
    x = (x ^ (x >> 16)) * 0x9e3779b1U;  // 2^32 over the golden ratio.
    x = (x ^ (x >> 15)) * 0x9e3779b1U;
    return x ^ (x >> 16);
  }

  /// Returns the edge's slot.
  [[nodiscard]] BACKLIT_HD uint32_t insert(uint32_t index, const HalfEdge& edge) const {
    // In a regular mesh, neighbouring edges start at neighbouring slots. That fills long runs of
    // them, so after a collision each probe must land anywhere at all.
    uint32_t slot = (edge.low + scramble(edge.high - edge.low)) & slot_mask;
    for (uint32_t probe = edge.low + scramble(edge.high);; slot = scramble(probe++) & slot_mask) {
      const uint32_t found = atomic_compare_exchange(table + slot, kNone, index);
      if (found == kNone) return slot;
      const HalfEdge other = half_edge(found);
      if (other.low != edge.low || other.high != edge.high) continue;
      if (index < found) atomic_min(table + slot, index);
      return slot;
    }
  }

  /// One pass over one half-edge.
  template <int kPass>
  BACKLIT_HD void run(uint32_t index) const {
    const Corners<int> vertices = triangles[static_cast<int>(index / 3)];
    const HalfEdge edge = half_edge(vertices, static_cast<int>(index % 3));
    const auto [a, b, c] = vertices;
    if ((a | b | c) < 0 || a == b || b == c || c == a) {
      links[index] = kNone;
    } else if constexpr (kPass == 0) {
      links[index] = insert(index, edge);
    } else if constexpr (kPass == 1) {
      const uint32_t first = links[index] = table[links[index]];
      if (first != index && half_edge(first).wing != edge.wing) atomic_min(seconds + first, index);
    } else {
      const uint32_t first = links[index];
      const int first_wing = half_edge(first).wing;
      const int second_wing = seconds[first] != kNone ? half_edge(seconds[first]).wing : -1;
      const bool is_first = edge.wing == first_wing;
      if (second_wing < 0 || !(is_first || edge.wing == second_wing)) links[index] = kNone;
      else if (across == Across::Vertex) links[index] = is_first ? second_wing : first_wing;
      else links[index] = (is_first ? seconds[first] : first) / 3;
    }
  }
};

template <int kPass>
struct TopologyPass {
  TopologyBuilder builder;
  BACKLIT_HD void operator()(int64_t index) const {
    builder.run<kPass>(static_cast<uint32_t>(index));
  }
};

/// Needs the back end's `for_each`.
template <class Backend>
void run_topology_passes(Backend& backend, const Triangles& triangles, Across across,
                         int32_t* topology) {
  const int64_t half_edges = int64_t{3} * triangles.count;
  const auto slots = static_cast<int64_t>(std::bit_ceil(uint64_t{4} * triangles.count));
  auto* memory = backend.template scratch<uint32_t>(slots + half_edges);
  backend.fill_bytes(memory, 0xff, (slots + half_edges) * sizeof(uint32_t));
  const TopologyBuilder builder{triangles,      across,
                                memory,         static_cast<uint32_t>(slots - 1),
                                memory + slots, reinterpret_cast<uint32_t*>(topology)};
  for_each(backend, half_edges, TopologyPass<0>{builder});
  for_each(backend, half_edges, TopologyPass<1>{builder});
  for_each(backend, half_edges, TopologyPass<2>{builder});
}

void fill_topology(Cpu& cpu, const Triangles& triangles, Across across, int32_t* topology);
void fill_topology(Cuda& cuda, const Triangles& triangles, Across across, int32_t* topology);

}  // namespace backlit::mesh
