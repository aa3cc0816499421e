#include "backlit/nvdiffrast.h"

#include "core/pages.h"
#include "mesh/antialias/antialias.h"
#include "mesh/antialias/silhouettes.h"
#include "mesh/antialias/topology.h"

namespace backlit::nvdiffrast {

using namespace mesh;

namespace {

Extent check_silhouettes(Checks& check, const Mesh& mesh, const Raster& raster,
                         const Array& silhouettes) {
  const Extent extent = check_picture(check, mesh, raster);
  check.bind("W/8", EdgeMask::words_per_row(extent), "raster");
  check.array("silhouettes", silhouettes, Dtype::Int32, "N H W/8");
  return extent;
}

}  // namespace

void build_wings(const Context& context, const Array& triangles,
                 const MutableArray& opposite_vertices) {
  Checks check("antialias_construct_topology_hash", context);
  check_triangles(check, triangles);
  check.array("opposite_vertices", opposite_vertices, Dtype::Int32, "T 3");
  on_backend(context, [&](auto& backend) {
    fill_topology(backend, Triangles(triangles),
                  {.opposite_vertices = opposite_vertices.as<int32_t>()});
  });
}

void antialias_silhouettes(const Context& context, const Mesh& mesh, const Raster& raster,
                           const Array& opposite_vertices, const Array& color,
                           const MutableArray& blended, const MutableArray& silhouettes) {
  Checks check("antialias", context);
  const Extent extent = check_silhouettes(check, mesh, raster, silhouettes);
  check.optional("opposite_vertices", opposite_vertices, Dtype::Int32, "T 3");
  check.array("color", color, kReal, "N H W C");
  check.array("blended", blended, kReal, "N H W C");
  expect_writes(context, {blended});

  // A GPU gains only where a whole warp is inside one triangle, which takes hundreds of pixels.
  const bool neighbours_first =
      context.device == Device::Cpu || check["H"] * check["W"] > 256 * check["T"];

  with_real(check.real(), [&]<class Real>() {
    const Picture<Real> picture(mesh, raster, extent);
    const Blend<Silhouettes<Real>> blend{
        {picture}, check["C"], color.as<Real>(), blended.as<Real>()};
    FindSilhouettes<Real> find{picture,
                               opposite_vertices.as<int32_t>(),
                               silhouettes.as<uint32_t>(),
                               neighbours_first,
                               {color.shape.count(), blend.colors, blend.blended}};
    on_backend(context, [&](auto& backend) {
      backend.fill_bytes(find.edge_mask, 0, silhouettes.bytes());
      if (!opposite_vertices) {
        auto* built = backend.template scratch<int32_t>(mesh.triangles.shape.count());
        fill_topology(backend, picture.geometry.triangles, {.opposite_vertices = built});
        find.opposite_vertices = built;
      }
      for_each_pixel(backend, extent, find);
      for_each_edge_pixel(backend, extent, find.edge_mask, blend);
    });
  });
}

void antialias_silhouettes_backward(const Context& context, const Mesh& mesh, const Raster& raster,
                                    const Array& silhouettes, const Array& color,
                                    double pos_gradient_boost, const Array& grad_blended,
                                    const MutableArray& grad_color,
                                    const MutableArray& grad_positions) {
  Checks check("antialias_backward", context);
  const Extent extent = check_silhouettes(check, mesh, raster, silhouettes);
  check.gradient("grad_positions", grad_positions, mesh.positions);
  with_real(check.real(), [&]<class Real>() {
    const Silhouettes<Real> edges{{mesh, raster, extent}, static_cast<Real>(pos_gradient_boost)};
    blend_backward(context, check, edges, silhouettes.as<uint32_t>(), color, grad_blended,
                   grad_color, grad_positions);
  });
}

}  // namespace backlit::nvdiffrast
