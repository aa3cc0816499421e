#include "mesh/antialias/antialias.h"

#include "core/summation.h"
#include "mesh/antialias/topology.h"
#include "mesh/checks.h"

namespace backlit {
namespace {

using namespace mesh;

Extent check_picture(Checks& check, const Mesh& mesh, const Raster& raster,
                     const Array& silhouettes) {
  check_raster(check, raster, &Raster::depth);
  check_mesh(check, mesh);
  const Extent extent = checked_extent(check);
  check.bind("W/8", Marks::words_per_row(extent), "raster");
  check.array("silhouettes", silhouettes, Dtype::Int32, "N H W/8");
  return extent;
}

template <class Real>
Picture<Real> make_picture(const Mesh& mesh, const Raster& raster, const Extent& extent) {
  return {Geometry<Real>(mesh), RasterReader<Real>(raster), extent};
}

}  // namespace

void build_topology(const Context& context, const Array& triangles, const MutableArray& topology) {
  Checks check("build_topology", context);
  check_triangles(check, triangles);
  check.array("topology", topology, Dtype::Int32, "T 3");
  on_backend(context, [&](auto& backend) {
    fill_topology(backend, Triangles(triangles), topology.as<int32_t>());
  });
}

void find_silhouettes(const Context& context, const Mesh& mesh, const Raster& raster,
                      const Array& topology, const MutableArray& silhouettes) {
  Checks check("antialias", context);
  const Extent extent = check_picture(check, mesh, raster, silhouettes);
  check.optional("topology", topology, Dtype::Int32, "T 3");

  with_real(check.real(), [&]<class Real>() {
    FindSilhouettes<Real> body{make_picture<Real>(mesh, raster, extent), topology.as<int32_t>(),
                               silhouettes.as<uint32_t>()};
    on_backend(context, [&](auto& backend) {
      if (!topology) {
        auto* built = backend.template scratch<int32_t>(mesh.triangles.shape.count());
        fill_topology(backend, body.picture.geometry.triangles, built);
        body.topology = built;
      }
      backend.fill_bytes(body.marks, 0, silhouettes.bytes());
      for_each_pixel(backend, extent, body);
    });
  });
}

void antialias(const Context& context, const Mesh& mesh, const Raster& raster,
               const Array& silhouettes, const Array& color, const MutableArray& blended) {
  Checks check("antialias", context);
  const Extent extent = check_picture(check, mesh, raster, silhouettes);
  check.array("color", color, kReal, "N H W C");
  check.array("blended", blended, kReal, "N H W C");

  with_real(check.real(), [&]<class Real>() {
    const Blend<Real> body{make_picture<Real>(mesh, raster, extent), check["C"], color.as<Real>(),
                           blended.as<Real>()};
    on_backend(context, [&](auto& backend) {
      backend.copy_bytes(body.blended, body.colors, color.bytes());
      for_each_marked(backend, extent, silhouettes.as<uint32_t>(), body);
    });
  });
}

void antialias_backward(const Context& context, const Mesh& mesh, const Raster& raster,
                        const Array& silhouettes, const Array& color,
                        const AntialiasOptions& options, const Array& grad_blended,
                        const MutableArray& grad_color, const MutableArray& grad_positions) {
  Checks check("antialias_backward", context);
  const Extent extent = check_picture(check, mesh, raster, silhouettes);
  check.array("color", color, kReal, "N H W C");
  check.array("grad_blended", grad_blended, kReal, "N H W C");
  check.gradient("grad_color", grad_color, color);
  check.gradient("grad_positions", grad_positions, mesh.positions);

  with_real(check.real(), [&]<class Real>() {
    BlendBackward<Real> body{
        .picture = make_picture<Real>(mesh, raster, extent),
        .channels = check["C"],
        .colors = color.as<Real>(),
        .grad_blended = grad_blended.as<Real>(),
        .grad_colors = grad_color.as<Real>(),
        .position_gradient_scale = static_cast<Real>(options.position_gradient_scale),
        .damped = options.damped_gradients};
    on_backend(context, [&](auto& backend) {
      if (grad_color) backend.copy_bytes(body.grad_colors, body.grad_blended, color.bytes());
      // Silhouettes are lines, so there are few terms.
      Summation<Real> summation(backend,
                                int64_t{32} * extent.images * (extent.height + extent.width));
      summation.into(grad_positions, body.grad_positions);
      summation.run([&] { for_each_marked(backend, extent, silhouettes.as<uint32_t>(), body); });
    });
  });
}

}  // namespace backlit
