#include "mesh/checks.h"

#include "mesh/raster.h"

namespace backlit::mesh {

void check_triangles(Checks& check, const Array& triangles) {
  check.array("triangles", triangles, kIndex, "T 3");
  check.at_most("T", kMaxTriangles);
}

void check_mesh(Checks& check, const Mesh& mesh) {
  const bool shared = mesh.positions.shape.rank() == 2;
  check.array("positions", mesh.positions, kReal, shared ? "V 4" : "N V 4");
  check.at_most("V", INT32_MAX);
  check_triangles(check, mesh.triangles);
}

void check_raster(Checks& check, const Raster& raster, Array Raster::* reads) {
  if (raster.packed) return check.array("raster", raster.packed, kReal, "N H W 4");
  check.array("raster.triangle_id", raster.triangle_id, Dtype::Int32, "N H W");
  if (reads == &Raster::depth) check.array("raster.depth", raster.depth, kReal, "N H W");
  else check.array("raster.barycentrics", raster.barycentrics, kReal, "N H W 2");
}

Extent checked_extent(const Checks& check) {
  // This leaves room to round a side up to whole tiles.
  for (const char* size : {"N", "H", "W"}) check.at_most(size, 1 << 30);
  if (check["N"] * check["H"] > INT32_MAX) {
    check.fail("the images must have fewer than 2^31 rows in all, but have " +
               std::to_string(check["N"] * check["H"]));
  }
  return {static_cast<int>(check["N"]), static_cast<int>(check["H"]), static_cast<int>(check["W"])};
}

}  // namespace backlit::mesh
