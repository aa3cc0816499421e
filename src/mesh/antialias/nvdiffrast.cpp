#include "backlit/nvdiffrast.h"

#include "core/operator.h"
#include "core/pages.h"
#include "mesh/antialias/antialias.h"
#include "mesh/antialias/silhouettes.h"
#include "mesh/antialias/topology.h"
#include "mesh/tangents/tangents.h"

namespace backlit::nvdiffrast {

using namespace mesh;

namespace {

struct BuildWings {
  static constexpr auto kName = "build_wings";
  Array triangles;
  MutableArray opposite_vertices;

  void declare(Table& t) const {
    t.operation = "antialias_construct_topology_hash";
    declare_triangles(t, triangles);
    t.output("opposite_vertices", opposite_vertices, Dtype::Int32, "T 3");
  }

  void forward(const Context& context, const Checks& /*check*/) const {
    on_backend(context, [&](auto& backend) {
      fill_topology(backend, Triangles(triangles),
                    {.opposite_vertices = opposite_vertices.as<int32_t>()});
    });
  }
};

struct AntialiasSilhouettes {
  static constexpr auto kName = "antialias_silhouettes";
  Mesh mesh;
  Raster raster;
  Array opposite_vertices, color;
  MutableArray blended, silhouettes;
  double pos_gradient_boost = 1;
  Array grad_blended;
  MutableArray grad_color, grad_positions;

  void declare(Table& t) const {
    t.operation = "antialias";
    t.option("pos_gradient_boost", pos_gradient_boost);
    declare_picture(t, mesh, raster, grad_positions);
    t.input("opposite_vertices", opposite_vertices, Dtype::Int32, "T 3").optional();
    t.input("color", color, kReal, "N H W C").gradient(grad_color);
    t.size("W/8", divide_up(t["W"], EdgeMask::kPixelsPerWord));
    t.output("blended", blended, kReal, "N H W C").gradient(grad_blended);
    t.output("silhouettes", silhouettes, Dtype::Int32, "N H W/8").saved();
  }

  void forward(const Context& context, const Checks& check) const {
    const Extent extent = extent_of(check);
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

  void backward(const Context& context, const Checks& check) const {
    const Extent extent = extent_of(check);
    with_real(check.real(), [&]<class Real>() {
      const Silhouettes<Real> edges{{mesh, raster, extent}, static_cast<Real>(pos_gradient_boost)};
      blend_backward(context, check, edges, silhouettes.as<uint32_t>(), color, grad_blended,
                     grad_color, grad_positions);
    });
  }

  void tangent(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const Blend<Silhouettes<Real>> blend{
          {{mesh, raster, extent_of(check)}, static_cast<Real>(pos_gradient_boost)},
          check["C"],
          color.as<Real>(),
          output_tangent<Real>(grad_blended)};
      on_backend(context, [&](auto& backend) {
        blend_tangent(backend, silhouettes.as<uint32_t>(), blend, grad_color.as<Real>(),
                      grad_positions.as<Real>());
      });
    });
  }
};

const Registration<BuildWings, AntialiasSilhouettes> kRegistration;

}  // namespace

void build_wings(const Context& context, const Array& triangles,
                 const MutableArray& opposite_vertices) {
  run_forward(context, BuildWings{triangles, opposite_vertices});
}

void antialias_silhouettes(const Context& context, const Mesh& mesh, const Raster& raster,
                           const Array& opposite_vertices, const Array& color,
                           const MutableArray& blended, const MutableArray& silhouettes) {
  run_forward(context,
              AntialiasSilhouettes{mesh, raster, opposite_vertices, color, blended, silhouettes});
}

void antialias_silhouettes_backward(const Context& context, const Mesh& mesh, const Raster& raster,
                                    const Array& silhouettes, const Array& color,
                                    double pos_gradient_boost, const Array& grad_blended,
                                    const MutableArray& grad_color,
                                    const MutableArray& grad_positions) {
  run_backward(context, AntialiasSilhouettes{mesh,
                                             raster,
                                             {},
                                             color,
                                             {},
                                             as_saved(silhouettes),
                                             pos_gradient_boost,
                                             grad_blended,
                                             grad_color,
                                             grad_positions});
}

}  // namespace backlit::nvdiffrast
