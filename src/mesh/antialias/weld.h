// Finds the vertices that share a position, as those of STL files and of seams do.
//
// Two passes over a hash table give each vertex the first one with the same row, in linear time and
// with the same result for any order of threads.
#pragma once

#include "core/atomic.h"
#include "mesh/geometry.h"

namespace backlit::mesh {

BACKLIT_HD uint32_t scramble(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x9e3779b1U;  // 2^32 over the golden ratio.
  x = (x ^ (x >> 15)) * 0x9e3779b1U;
  return x ^ (x >> 16);
}

/// An empty slot of a hash table, or no entry.
inline constexpr uint32_t kNone = ~0U;

/// Enters `index` in an open-addressed table, whose slots end up with the least of the indices that
/// are `equal`. Returns its slot. The first try is at `slot`, and the others follow from `probe`.
template <class Equal>
BACKLIT_HD uint32_t insert_least(uint32_t* table, uint32_t slot_mask, uint32_t slot, uint32_t probe,
                                 uint32_t index, const Equal& equal) {
  for (slot &= slot_mask;; slot = scramble(probe++) & slot_mask) {
    const uint32_t holder = atomic_compare_exchange(table + slot, kNone, index);
    if (holder == kNone) return slot;
    if (!equal(holder)) continue;
    if (index < holder) atomic_min(table + slot, index);
    return slot;
  }
}

/// Leaves each vertex's slot in `firsts`. One that is not finite has none.
template <class Real>
struct InsertVertex {
  const Real* rows;
  int64_t channels;
  uint32_t* table;
  uint32_t slot_mask;
  uint32_t* firsts;

  BACKLIT_HD void operator()(int64_t vertex) const {
    const Real* row = rows + vertex * channels;
    uint32_t hash = 0;
    bool finite = true;
    for (int64_t c = 0; c < channels; ++c) {
      const uint64_t bits = bit_cast<BitsOf<Real>>(row[c] == 0 ? 0 : row[c]);  // -0 becomes +0.
      hash = scramble(scramble(hash + static_cast<uint32_t>(bits)) + (bits >> 32));
      finite &= is_finite(row[c]);
    }
    const auto equal = [&](uint32_t other) {
      bool same = true;
      for (int64_t c = 0; c < channels; ++c) same &= row[c] == rows[other * channels + c];
      return same;
    };
    const auto index = static_cast<uint32_t>(vertex);
    firsts[vertex] = finite ? insert_least(table, slot_mask, hash, hash, index, equal) : kNone;
  }
};

struct ReadFirstVertex {
  const uint32_t* table;
  uint32_t* firsts;

  BACKLIT_HD void operator()(int64_t vertex) const {
    if (firsts[vertex] != kNone) firsts[vertex] = table[firsts[vertex]];
  }
};

/// Writes a triangle with the first of each vertex's copies, or as -1s if it cannot be drawn.
struct WeldTriangle {
  Triangles triangles;
  VertexRows vertices;
  const uint32_t* firsts;
  int32_t* welded;

  BACKLIT_HD void operator()(int64_t triangle) const {
    const Corners<int> own = triangles[static_cast<int>(triangle)];
    Corners<int> shared{-1, -1, -1};
    if (vertices.has(own))
      shared = cast<int>(Corners<uint32_t>{firsts[own.x], firsts[own.y], firsts[own.z]});
    store_row(welded, triangle, vertices.has(shared) ? shared : Corners<int>{-1, -1, -1});
  }
};

/// `rows` is [V, C] and `welded` [T, 3]. Needs the back end's `for_each`.
template <class Real, class Backend>
void run_weld_passes(Backend& backend, const Array& rows, const Triangles& triangles,
                     int32_t* welded) {
  const int64_t vertices = rows.shape[0];
  const auto slots = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * vertices)));
  auto* const table = backend.template scratch<uint32_t>(slots + vertices);
  auto* const firsts = table + slots;
  backend.fill_bytes(table, 0xff, slots * sizeof(uint32_t));
  for_each(backend, vertices,
           InsertVertex<Real>{rows.as<Real>(), rows.shape[1], table,
                              static_cast<uint32_t>(slots - 1), firsts});
  for_each(backend, vertices, ReadFirstVertex{table, firsts});
  for_each(backend, triangles.count,
           WeldTriangle{triangles, VertexRows(rows.shape), firsts, welded});
}

template <class Real>
void weld(Cpu& cpu, const Array& rows, const Triangles& triangles, int32_t* welded);
template <class Real>
void weld(Cuda& cuda, const Array& rows, const Triangles& triangles, int32_t* welded);

}  // namespace backlit::mesh
