// What lies across each edge of each triangle.
//
// An edge's opposite vertices are the distinct third vertices of the triangles that contain it. The
// first two, in the order of the triangles, face each other; any others face nothing. Three passes
// over a hash table find them, in linear time for any mesh and with the same result for any order
// of threads. Half-edge 3 t + k is the edge of triangle t that lies opposite its vertex k.
#pragma once

#include "mesh/antialias/weld.h"

namespace backlit::mesh {

/// The triangle across an edge, and its vertex opposite that edge; -1s if there is none.
struct alignas(8) Link {
  int32_t triangle;
  int32_t opposite;

  /// A triangle's links are in the order of the vertices opposite them, so that the way across an
  /// edge can be found without reading the triangle.
  static BACKLIT_HD int64_t place(int triangle, int opposite, int one_end, int other_end) {
    return int64_t{3} * triangle + (opposite > one_end) + (opposite > other_end);
  }
};

/// An edge of one triangle.
struct Edge {
  int triangle;
  Vec2<int> ends;
};

BACKLIT_HD int corner_of(const Corners<int>& vertices, int vertex) {
  return vertex == vertices.x ? 0 : vertex == vertices.y ? 1 : 2;
}

/// The array that `build_topology` fills: the links and, if it welded the triangles, those after
/// them.
struct Topology {
  explicit Topology(const Mesh& mesh)
      : links(mesh.topology.as<Link>()), triangles(mesh.triangles), own_triangles(triangles) {
    if (mesh.topology.shape[2] > 2) triangles = Triangles(welded_part(mesh.topology));
  }

  template <class A>
  static A welded_part(const A& topology) {
    const int64_t count = topology.shape[0];
    return {topology.template as<Link>() + 3 * count, Dtype::Int32, {count, 3}};
  }

  /// Gradients go to the vertices that the edge's triangle names, not to their first copies.
  [[nodiscard]] BACKLIT_HD Vec2<int> own_ends(const Edge& edge) const {
    if (triangles.indices.data == own_triangles.indices.data) return edge.ends;
    const Corners<int> welded = triangles[edge.triangle];
    const Corners<int> own = own_triangles[edge.triangle];
    return {own[corner_of(welded, edge.ends.x)], own[corner_of(welded, edge.ends.y)]};
  }

  const Link* links;
  Triangles triangles;  ///< Those that the links are for, and that a walk must read.
  Triangles own_triangles;
};

struct TopologyBuilder {
  Triangles triangles;
  uint32_t* table;  ///< Each edge's first half-edge.
  uint32_t slot_mask;
  uint32_t* seconds;  ///< At an edge's first half-edge, the first one with another opposite vertex.

  /// Per half-edge: its slot after the first pass, its edge's first half-edge after the second, and
  /// after the third, if no links are wanted, the vertex across it.
  uint32_t* found;
  Link* links;

  struct HalfEdge {
    int low, high, opposite;
  };

  static BACKLIT_HD HalfEdge half_edge(const Corners<int>& vertices, int k) {
    const int a = vertices[(k + 1) % 3];
    const int b = vertices[(k + 2) % 3];
    return {min(a, b), max(a, b), vertices[k]};
  }

  [[nodiscard]] BACKLIT_HD HalfEdge half_edge(uint32_t index) const {
    return half_edge(triangles[static_cast<int>(index / 3)], static_cast<int>(index % 3));
  }

  /// Returns the edge's slot.
  [[nodiscard]] BACKLIT_HD uint32_t insert(uint32_t index, const HalfEdge& edge) const {
    // In a regular mesh, neighbouring edges start at neighbouring slots. That fills long runs of
    // them, so after a collision each probe must land anywhere at all.
    return insert_least(table, slot_mask, edge.low + scramble(edge.high - edge.low),
                        edge.low + scramble(edge.high), index, [&](uint32_t holder) {
                          const HalfEdge other = half_edge(holder);
                          return other.low == edge.low && other.high == edge.high;
                        });
  }

  /// One pass over one half-edge.
  template <int kPass>
  BACKLIT_HD void run(uint32_t index) const {
    const auto triangle = static_cast<int>(index / 3);
    const Corners<int> vertices = triangles[triangle];
    const HalfEdge edge = half_edge(vertices, static_cast<int>(index % 3));
    const auto [a, b, c] = vertices;
    if ((a | b | c) < 0 || a == b || b == c || c == a) {
      found[index] = kNone;
      if (kPass == 2 && links != nullptr) links[index] = {-1, -1};
    } else if constexpr (kPass == 0) {
      found[index] = insert(index, edge);
    } else if constexpr (kPass == 1) {
      const uint32_t first = found[index] = table[found[index]];
      if (first == index || half_edge(first).opposite == edge.opposite) return;
      atomic_min(seconds + first, index);
    } else {
      const Link link = across(found[index], edge.opposite);
      if (links == nullptr) found[index] = link.opposite;
      else links[Link::place(triangle, edge.opposite, edge.low, edge.high)] = link;
    }
  }

  [[nodiscard]] BACKLIT_HD Link across(uint32_t first, int opposite) const {
    const uint32_t second = seconds[first];
    if (second == kNone) return {-1, -1};
    const Link one{static_cast<int>(first / 3), half_edge(first).opposite};
    const Link other{static_cast<int>(second / 3), half_edge(second).opposite};
    return opposite == one.opposite     ? Link(other)
           : opposite == other.opposite ? Link(one)
                                        : Link{-1, -1};
  }
};

template <int kPass>
struct TopologyPass {
  TopologyBuilder builder;
  BACKLIT_HD void operator()(int64_t index) const {
    builder.run<kPass>(static_cast<uint32_t>(index));
  }
};

/// Where a result goes: one of the two, with three entries for each triangle.
struct Adjacency {
  int32_t* opposite_vertices = nullptr;  ///< In the order of the half-edges.
  Link* links = nullptr;
};

/// Needs the back end's `for_each`.
template <class Backend>
void run_topology_passes(Backend& backend, const Triangles& triangles, const Adjacency& result) {
  const int64_t half_edges = int64_t{3} * triangles.count;
  const auto slots = static_cast<int64_t>(std::bit_ceil(uint64_t{4} * triangles.count));
  auto* memory = backend.template scratch<uint32_t>(slots + half_edges);
  backend.fill_bytes(memory, 0xff, (slots + half_edges) * sizeof(uint32_t));
  auto* found = result.links != nullptr ? backend.template scratch<uint32_t>(half_edges)
                                        : reinterpret_cast<uint32_t*>(result.opposite_vertices);
  const TopologyBuilder builder{triangles,      memory, static_cast<uint32_t>(slots - 1),
                                memory + slots, found,  result.links};
  for_each(backend, half_edges, TopologyPass<0>{builder});
  for_each(backend, half_edges, TopologyPass<1>{builder});
  for_each(backend, half_edges, TopologyPass<2>{builder});
}

void fill_topology(Cpu& cpu, const Triangles& triangles, const Adjacency& result);
void fill_topology(Cuda& cuda, const Triangles& triangles, const Adjacency& result);

}  // namespace backlit::mesh
