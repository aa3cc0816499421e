#include "mesh/tables.h"

#include "mesh/raster.h"

namespace backlit::mesh {

void declare_triangles(Table& t, const Array& triangles) {
  t.input("triangles", triangles, kIndex, "T 3");
  t.limit("T", kMaxTriangles);
}

void declare_mesh(Table& t, const Mesh& mesh, const Array& grad_positions) {
  t.input("positions", mesh.positions, kReal, "N V 4 or V 4").gradient(grad_positions);
  t.limit("V", INT32_MAX);
  declare_triangles(t, mesh.triangles);
}

void declare_extent(Table& t) {
  // This leaves room to round a side up to whole tiles.
  for (const char* size : {"N", "H", "W"}) t.limit(size, 1 << 30);
  t.size("N * H", t["N"] * t["H"]);
  t.limit("N * H", INT32_MAX);
}

Extent extent_of(const Checks& check) {
  return {static_cast<int>(check["N"]), static_cast<int>(check["H"]), static_cast<int>(check["W"])};
}

}  // namespace backlit::mesh
