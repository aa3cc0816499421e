// What `antialias`, `shade` and the drop-in for nvdiffrast share on the host.
#pragma once

#include "core/summation.h"
#include "mesh/antialias/boundary.h"
#include "mesh/tables.h"

namespace backlit::mesh {

/// A mesh and its raster. Binds N, H, W, V and T, and defines L for the boundaries.
inline void declare_picture(Table& t, const Mesh& mesh, const Raster& raster,
                            const Array& grad_positions) {
  t.input("raster", raster.packed, kReal, "N H W 4").optional();
  t.input("raster.triangle_id", raster.triangle_id, Dtype::Int32, "N H W")
      .required_without("raster");
  t.input("raster.depth", raster.depth, kReal, "N H W").required_without("raster");
  declare_mesh(t, mesh, grad_positions);
  declare_extent(t);
  t.size("L", BoundaryTable::words_per_row(t["W"]));
}

template <class Real>
Boundaries<Real> boundaries_of(const Checks& check, const Mesh& mesh, const Raster& raster,
                               const Array& boundaries) {
  const Extent extent = extent_of(check);
  return {{mesh, raster, extent}, {boundaries.data, extent}};
}

/// About how many terms an adjoint has at edges. They are lines, so there are few.
inline int64_t edge_terms(const Extent& extent) {
  return int64_t{32} * extent.images * (extent.height + extent.width);
}

template <class Edges>
void blend_backward(const Context& context, const Checks& check, const Edges& edges,
                    const uint32_t* edge_mask, const Array& color, const Array& grad_blended,
                    const MutableArray& grad_color, const MutableArray& grad_positions) {
  using Real = typename Edges::Real;
  const Extent extent = edges.picture.extent;
  BlendBackward<Edges> body{
      {edges, check["C"], grad_blended.as<Real>()}, color.as<Real>(), grad_color.as<Real>()};
  on_backend(context, [&](auto& backend) {
    if (grad_color) backend.copy_bytes(body.grad_colors, body.grad_blended, color.bytes());
    Summation<Real> summation(backend, edge_terms(extent));
    summation.into(grad_positions, body.grad_positions);
    summation.run([&] {
      for_each_edge_pixel(backend, extent, edge_mask, body);
      body.grad_colors = nullptr;  // A deterministic sum's second pass must not correct it again.
    });
  });
}

}  // namespace backlit::mesh
