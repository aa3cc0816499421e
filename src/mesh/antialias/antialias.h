// What `antialias`, `shade` and the drop-in for nvdiffrast share on the host.
#pragma once

#include "core/summation.h"
#include "mesh/antialias/boundary.h"
#include "mesh/checks.h"

namespace backlit::mesh {

inline Extent check_picture(Checks& check, const Mesh& mesh, const Raster& raster) {
  check_raster(check, raster, &Raster::depth);
  check_mesh(check, mesh);
  return checked_extent(check);
}

inline BoundaryTable checked_table(Checks& check, const Extent& extent, const Array& boundaries) {
  check.bind("L", BoundaryTable::words_per_row(extent), "raster");
  check.array("boundaries", boundaries, Dtype::Int32, "N H L");
  return {boundaries.data, extent};
}

template <class Edges>
void blend_backward(const Context& context, Checks& check, const Edges& edges,
                    const uint32_t* edge_mask, const Array& color, const Array& grad_blended,
                    const MutableArray& grad_color, const MutableArray& grad_positions) {
  using Real = typename Edges::Real;
  check.array("color", color, kReal, "N H W C");
  check.array("grad_blended", grad_blended, kReal, "N H W C");
  check.gradient("grad_color", grad_color, color);

  const Extent extent = edges.picture.extent;
  BlendBackward<Edges> body{
      {edges, check["C"], grad_blended.as<Real>()}, color.as<Real>(), grad_color.as<Real>()};
  on_backend(context, [&](auto& backend) {
    if (grad_color) backend.copy_bytes(body.grad_colors, body.grad_blended, color.bytes());
    // Edges are lines, so there are few terms.
    Summation<Real> summation(backend,
                              int64_t{32} * extent.images * (extent.height + extent.width));
    summation.into(grad_positions, body.grad_positions);
    summation.run([&] {
      for_each_edge_pixel(backend, extent, edge_mask, body);
      body.grad_colors = nullptr;  // A deterministic sum's second pass must not correct it again.
    });
  });
}

}  // namespace backlit::mesh
