#include "mesh/antialias/antialias.h"

#include "mesh/antialias/boundary.h"
#include "mesh/antialias/topology.h"

namespace backlit {
namespace {

using namespace mesh;

/// Checks the arguments, and calls `body` with their `Boundaries`.
template <class Body>
void with_boundaries(Checks& check, const Mesh& mesh, const Raster& raster, const Array& boundaries,
                     const Body& body) {
  const Extent extent = check_picture(check, mesh, raster, "boundaries", boundaries);
  check.array("topology", mesh.topology, Dtype::Int32, "T 3");
  with_real(check.real(), [&]<class Real>() {
    body(Boundaries<Real>{
        {mesh, raster, extent}, mesh.topology.as<int32_t>(), boundaries.as<uint32_t>()});
  });
}

}  // namespace

void build_topology(const Context& context, const Array& triangles, const MutableArray& topology) {
  Checks check("build_topology", context);
  check_triangles(check, triangles);
  check.array("topology", topology, Dtype::Int32, "T 3");
  on_backend(context, [&](auto& backend) {
    fill_topology(backend, Triangles(triangles), Across::Triangle, topology.as<int32_t>());
  });
}

void find_boundaries(const Context& context, const Mesh& mesh, const Raster& raster,
                     const MutableArray& boundaries) {
  Checks check("antialias", context);
  with_boundaries(check, mesh, raster, boundaries, [&]<class Real>(const Boundaries<Real>& edges) {
    const Extent extent = edges.picture.extent;
    auto* const marks = boundaries.as<uint32_t>();
    on_backend(context, [&](auto& backend) {
      auto* const suspects = backend.template zeroed_scratch<uint32_t>(Marks::word_count(extent));
      backend.fill_bytes(marks, 0, boundaries.bytes());
      for_each_pixel(backend, extent, FindSuspects<Real>{edges.picture, edges.topology, suspects});
      for_each_marked(backend, extent, suspects, ConfirmSuspects<Real>{edges, marks});
    });
  });
}

void antialias(const Context& context, const Mesh& mesh, const Raster& raster,
               const Array& boundaries, const Array& color, const MutableArray& blended) {
  Checks check("antialias", context);
  with_boundaries(check, mesh, raster, boundaries, [&](const auto& edges) {
    blend(context, check, edges, boundaries, color, blended);
  });
}

void antialias_backward(const Context& context, const Mesh& mesh, const Raster& raster,
                        const Array& boundaries, const Array& color, const Array& grad_blended,
                        const MutableArray& grad_color, const MutableArray& grad_positions) {
  Checks check("antialias_backward", context);
  with_boundaries(check, mesh, raster, boundaries, [&](const auto& edges) {
    check.gradient("grad_positions", grad_positions, mesh.positions);
    blend_backward(context, check, edges, boundaries, color, grad_blended, grad_color,
                   grad_positions);
  });
}

}  // namespace backlit
