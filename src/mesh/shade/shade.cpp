#include <optional>

#include "core/pages.h"
#include "mesh/antialias/antialias.h"
#include "mesh/shade/antialiased.h"

namespace backlit {
namespace {

using namespace mesh;

/// Calls `body(sampler)`, for a flat texture whose precision is known.
template <class Real, class Body>
void with_flat_sampler(const Texture& texture, const Body& body) {
  texture.with_sampler<false>([&]<class Sampler>(const Sampler& sampler) {
    if constexpr (std::is_same_v<typename Sampler::Real, Real>) body(sampler);
  });
}

/// The checked arguments of a call. Binds N, H, W and C.
class Shading {
 public:
  Shading(Checks& check, const Mesh& mesh, const Raster& raster, const Array& boundaries,
          const Material& material, const ShadeOptions& options)
      : extent(check_picture(check, mesh, raster)),
        mesh_(mesh),
        raster_(raster),
        table_(checked_table(check, extent, boundaries)),
        material_(material),
        options_(options) {
    check.array("raster.triangle_id", raster.triangle_id, Dtype::Int32, "N H W");
    check.optional("uv_triangles", options.attribute_triangles, kIndex, "T 3");

    const bool shared = material.attributes.shape.rank() == 2;
    if (material.texels) {
      if (options.texture.boundary == Boundary::Cube) {
        check.fail("`boundary` must be that of a flat texture, but is that of a cube map");
      }
      check.array("uv", material.attributes, check.stored(), shared ? "U 2" : "N|1 U 2");
      texture.emplace(check, material.texels, material.mips, options.texture, true);
    } else {
      check.array("colors", material.attributes, check.stored(), shared ? "U C" : "N|1 U C");
    }
    check.at_most("U", INT32_MAX);
    check.at_most("C", INT32_MAX);
    channels = check["C"];
  }

  template <class Real>
  [[nodiscard]] MeshLookup<Real> look_up() const {
    const Array& triangles =
        options_.attribute_triangles ? options_.attribute_triangles : mesh_.triangles;
    return {Geometry<Real>(mesh_), PixelGrid<Real>(extent), raster_.triangle_id.as<int32_t>(),
            Triangles(triangles)};
  }

  /// Coordinates are one group of two channels, in either precision.
  template <class Real>
  [[nodiscard]] Attributes<Real> attributes() const {
    Attributes<Real> attributes(material_.attributes);
    if (texture) attributes.groups = 1;
    return attributes;
  }

  template <class Real>
  [[nodiscard]] Boundaries<Real> edges() const {
    return {{mesh_, raster_, extent}, table_};
  }

  [[nodiscard]] const uint32_t* edge_mask() const { return table_.edge_mask; }

  /// Calls `body` with the shader that fills a pixel of `colors`, with no antialiasing.
  template <class Real, class Body>
  void with_shader(Real* colors, const Body& body) const {
    if (!texture) return body(ShadeColors<Real>{look_up<Real>(), {attributes<Real>(), colors}});
    with_flat_sampler<Real>(*texture, [&]<class Sampler>(const Sampler& sampler) {
      body(ShadeTexture<Sampler>{look_up<Real>(), attributes<Real>(), sampler, colors});
    });
  }

  Extent extent;
  int64_t channels = 0;
  std::optional<Texture> texture;

 private:
  const Mesh& mesh_;
  const Raster& raster_;
  BoundaryTable table_;
  const Material& material_;
  const ShadeOptions& options_;
};

/// Without `grad_colors`, only the boundaries pass anything on.
template <class Backend, class Real>
void differentiate(Backend& backend, const Shading& shading, const Real* grad_colors,
                   const Real* grad_coverage, const MutableArray& grad_positions,
                   const MaterialGradients& grad_material) {
  const Extent extent = shading.extent;
  const int64_t channels = grad_colors != nullptr ? shading.channels : 0;
  Real* const spare = backend.template scratch<Real>(extent.count() * channels);
  const UnblendedGradient<Real> grad_unblended{extent, shading.edge_mask(), spare, grad_colors};

  Summation<Real> summation(backend, 12 * extent.count());
  const auto adjoint = [&](const auto& body) {
    shading.with_shader(spare, [&]<class Shader>(const Shader& shader) {
      for_each_edge_pixel(backend, extent, shading.edge_mask(),
                          ShadeBlendBackward<Shader>{
                              {shading.edges<Real>(), channels, grad_colors, body.grad_positions},
                              shader,
                              grad_coverage,
                              spare});
    });
    if (grad_colors != nullptr) for_each_pixel(backend, extent, body);
  };
  if (shading.texture) {
    with_flat_sampler<Real>(*shading.texture, [&]<class Sampler>(const Sampler& sampler) {
      ShadeTextureBackward<Sampler> body{
          shading.look_up<Real>(), {shading.attributes<Real>()}, sampler, grad_unblended};
      summation.into_copies(grad_positions, body.grad_positions);
      summation.into_copies(grad_material.attributes, body.uv.grad_attributes);
      shading.texture->sum_gradients(backend, summation, grad_material.texels, grad_material.mips,
                                     body.grad_texels, [&] { adjoint(body); });
    });
  } else {
    ShadeColorsBackward<Real> body{
        shading.look_up<Real>(), {shading.attributes<Real>()}, grad_unblended};
    summation.into_copies(grad_positions, body.grad_positions);
    summation.into_copies(grad_material.attributes, body.colors.grad_attributes);
    summation.run([&] { adjoint(body); });
  }
}

}  // namespace

void shade(const Context& context, const Mesh& mesh, const Raster& raster, const Array& boundaries,
           const Material& material, const ShadeOptions& options, const MutableArray& color,
           const MutableArray& coverage) {
  Checks check("shade", context);
  const Shading shading(check, mesh, raster, boundaries, material, options);
  check.array("color", color, kReal, "N H W C");
  check.optional("coverage", coverage, kReal, "N H W");
  expect_writes(context, {color, coverage});

  with_real(check.real(), [&]<class Real>() {
    on_backend(context, [&](auto& backend) {
      const Extent extent = shading.extent;
      Real* const spare = backend.template scratch<Real>(color.shape.count());
      shading.with_shader(color.as<Real>(), [&]<class Shader>(const Shader& shader) {
        for_each_pixel(backend, extent,
                       ShadePass<Shader>{shader, extent, shading.edge_mask(), shading.channels,
                                         color.as<Real>(), spare, coverage.as<Real>()});
      });
      for_each_edge_pixel(backend, extent, shading.edge_mask(),
                          Blend<Boundaries<Real>>{shading.edges<Real>(), shading.channels, spare,
                                                  color.as<Real>(), coverage.as<Real>()});
    });
  });
}

void shade_backward(const Context& context, const Mesh& mesh, const Raster& raster,
                    const Array& boundaries, const Material& material, const ShadeOptions& options,
                    const Array& grad_color, const Array& grad_coverage,
                    const MutableArray& grad_positions, const MaterialGradients& grad_material) {
  Checks check("shade_backward", context);
  const Shading shading(check, mesh, raster, boundaries, material, options);
  check.optional("grad_color", grad_color, kReal, "N H W C");
  check.optional("grad_coverage", grad_coverage, kReal, "N H W");
  check.gradient("grad_positions", grad_positions, mesh.positions);
  check.gradient("grad_attributes", grad_material.attributes, material.attributes);
  check_texel_gradients(check, material.texels, material.mips, options.texture,
                        grad_material.texels, grad_material.mips);

  with_real(check.real(), [&]<class Real>() {
    on_backend(context, [&](auto& backend) {
      differentiate(backend, shading, grad_color.as<Real>(), grad_coverage.as<Real>(),
                    grad_positions, grad_material);
    });
  });
}

}  // namespace backlit
