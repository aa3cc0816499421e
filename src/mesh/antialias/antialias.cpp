#include "mesh/antialias/antialias.h"

#include "mesh/antialias/search.h"
#include "mesh/antialias/topology.h"

namespace backlit {
namespace {

using namespace mesh;

/// Checks the arguments, and calls `body` with their `Boundaries`.
template <class Body>
void with_boundaries(Checks& check, const Mesh& mesh, const Raster& raster, const Array& boundaries,
                     const Body& body) {
  const Extent extent = check_picture(check, mesh, raster);
  const BoundaryTable table = checked_table(check, extent, boundaries);
  with_real(check.real(),
            [&]<class Real>() { body(Boundaries<Real>{{mesh, raster, extent}, table}); });
}

}  // namespace

void build_topology(const Context& context, const Array& triangles, const MutableArray& topology) {
  Checks check("build_topology", context);
  check_triangles(check, triangles);
  check.array("topology", topology, Dtype::Int32, "T 3 2");
  on_backend(context, [&](auto& backend) {
    fill_topology(backend, Triangles(triangles), {.links = topology.as<Link>()});
  });
}

std::int64_t boundary_row_length(int width) {
  return BoundaryTable::words_per_row({.width = width});
}

void find_boundaries(const Context& context, const Mesh& mesh, const Raster& raster,
                     const MutableArray& boundaries) {
  Checks check("antialias", context);
  with_boundaries(check, mesh, raster, boundaries, [&]<class Real>(const Boundaries<Real>& edges) {
    check.array("topology", mesh.topology, Dtype::Int32, "T 3 2");
    const Extent extent = edges.picture.extent;
    const auto* const topology = mesh.topology.as<Link>();
    on_backend(context, [&](auto& backend) {
      backend.fill_bytes(edges.table.edge_mask, 0,
                         2 * EdgeMask::word_count(extent) * sizeof(uint32_t));
      for_each_pixel(backend, extent, FindCandidates<Real>{edges, topology});
      for_each_edge_pixel(backend, extent, edges.table.candidates,
                          ConfirmCandidates<Real>{edges, topology});
    });
  });
}

void antialias(const Context& context, const Mesh& mesh, const Raster& raster,
               const Array& boundaries, const Array& color, const MutableArray& blended) {
  Checks check("antialias", context);
  with_boundaries(check, mesh, raster, boundaries, [&]<class Real>(const Boundaries<Real>& edges) {
    check.array("color", color, kReal, "N H W C");
    check.array("blended", blended, kReal, "N H W C");
    const Blend<Boundaries<Real>> body{edges, check["C"], color.as<Real>(), blended.as<Real>()};
    on_backend(context, [&](auto& backend) {
      backend.copy_bytes(body.blended, body.colors, color.bytes());
      for_each_edge_pixel(backend, edges.picture.extent, edges.table.edge_mask, body);
    });
  });
}

void antialias_backward(const Context& context, const Mesh& mesh, const Raster& raster,
                        const Array& boundaries, const Array& color, const Array& grad_blended,
                        const MutableArray& grad_color, const MutableArray& grad_positions) {
  Checks check("antialias_backward", context);
  with_boundaries(check, mesh, raster, boundaries, [&](const auto& edges) {
    check.gradient("grad_positions", grad_positions, mesh.positions);
    blend_backward(context, check, edges, edges.table.edge_mask, color, grad_blended, grad_color,
                   grad_positions);
  });
}

}  // namespace backlit
