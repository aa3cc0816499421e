#include "backlit/nvdiffrast.h"

#include "mesh/antialias/antialias.h"
#include "mesh/antialias/silhouettes.h"
#include "mesh/antialias/topology.h"

namespace backlit::nvdiffrast {

using namespace mesh;

void build_wings(const Context& context, const Array& triangles, const MutableArray& wings) {
  Checks check("antialias_construct_topology_hash", context);
  check_triangles(check, triangles);
  check.array("wings", wings, Dtype::Int32, "T 3");
  on_backend(context, [&](auto& backend) {
    fill_topology(backend, Triangles(triangles), Across::Vertex, wings.as<int32_t>());
  });
}

void find_silhouettes(const Context& context, const Mesh& mesh, const Raster& raster,
                      const Array& wings, const MutableArray& silhouettes) {
  Checks check("antialias", context);
  const Extent extent = check_picture(check, mesh, raster, "silhouettes", silhouettes);
  check.optional("wings", wings, Dtype::Int32, "T 3");

  // A GPU gains only where a whole warp is inside one triangle, which takes hundreds of pixels.
  const bool neighbours_first =
      context.device == Device::Cpu || check["H"] * check["W"] > 256 * check["T"];

  with_real(check.real(), [&]<class Real>() {
    FindSilhouettes<Real> body{
        {mesh, raster, extent}, wings.as<int32_t>(), silhouettes.as<uint32_t>(), neighbours_first};
    on_backend(context, [&](auto& backend) {
      if (!wings) {
        auto* built = backend.template scratch<int32_t>(mesh.triangles.shape.count());
        fill_topology(backend, body.picture.geometry.triangles, Across::Vertex, built);
        body.wing_vertices = built;
      }
      backend.fill_bytes(body.marks, 0, silhouettes.bytes());
      for_each_pixel(backend, extent, body);
    });
  });
}

void antialias_silhouettes(const Context& context, const Mesh& mesh, const Raster& raster,
                           const Array& silhouettes, const Array& color,
                           const MutableArray& blended) {
  Checks check("antialias", context);
  const Extent extent = check_picture(check, mesh, raster, "silhouettes", silhouettes);
  with_real(check.real(), [&]<class Real>() {
    blend(context, check, Silhouettes<Real>{{mesh, raster, extent}}, silhouettes, color, blended);
  });
}

void antialias_silhouettes_backward(const Context& context, const Mesh& mesh, const Raster& raster,
                                    const Array& silhouettes, const Array& color,
                                    double pos_gradient_boost, const Array& grad_blended,
                                    const MutableArray& grad_color,
                                    const MutableArray& grad_positions) {
  Checks check("antialias_backward", context);
  const Extent extent = check_picture(check, mesh, raster, "silhouettes", silhouettes);
  check.gradient("grad_positions", grad_positions, mesh.positions);
  with_real(check.real(), [&]<class Real>() {
    const Silhouettes<Real> edges{{mesh, raster, extent}, static_cast<Real>(pos_gradient_boost)};
    blend_backward(context, check, edges, silhouettes, color, grad_blended, grad_color,
                   grad_positions);
  });
}

}  // namespace backlit::nvdiffrast
