#include <optional>
#include <tuple>

#include "core/operator.h"
#include "core/pages.h"
#include "mesh/antialias/antialias.h"
#include "mesh/shade/antialiased.h"
#include "mesh/tangents/tangents.h"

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

/// The checked arguments of a call.
class Shading {
 public:
  Shading(const Checks& check, const Mesh& mesh, const Raster& raster, const Array& boundaries,
          const Material& material, const ShadeOptions& options)
      : extent(extent_of(check)),
        channels(check["C"]),
        mesh_(mesh),
        raster_(raster),
        table_(boundaries.data, extent),
        attributes_(material.attributes),
        options_(options) {
    if (material.texels)
      texture.emplace(check, material.texels, material.mips, options.texture, true);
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
    Attributes<Real> attributes(attributes_);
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

  /// Runs a `ShadePass`.
  template <class Backend, class Real>
  void draw(Backend& backend, Real* colors, Real* spare,
            std::type_identity_t<Real>* coverage) const {
    with_shader(colors, [&]<class Shader>(const Shader& shader) {
      for_each_pixel(
          backend, extent,
          ShadePass<Shader>{shader, extent, edge_mask(), channels, colors, spare, coverage});
    });
  }

  Extent extent;
  int64_t channels;
  std::optional<Texture> texture;

 private:
  const Mesh& mesh_;
  const Raster& raster_;
  BoundaryTable table_;
  Array attributes_;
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

struct Shade {
  static constexpr auto kName = "shade";
  Mesh mesh;
  Raster raster;
  Array boundaries;
  ShadeOptions options;
  MutableArray color, coverage;
  Array grad_color, grad_coverage;
  MutableArray grad_positions;
  Array colors, uv, texels, mips;
  MutableArray grad_colors, grad_uv, grad_texels, grad_mips;

  /// A material's attributes are texture coordinates if it has texels, and otherwise colours.
  [[nodiscard]] Shade with(const Material& material, const MaterialGradients& grad = {}) const {
    Shade call = *this;
    (material.texels ? call.uv : call.colors) = material.attributes;
    (material.texels ? call.grad_uv : call.grad_colors) = grad.attributes;
    std::tie(call.texels, call.grad_texels) = std::tie(material.texels, grad.texels);
    std::tie(call.mips, call.grad_mips) = std::tie(material.mips, grad.mips);
    return call;
  }

  [[nodiscard]] Material material() const { return {texels ? uv : colors, texels, mips}; }

  void declare(Table& t) const {
    declare_filtering(t, options.texture);
    declare_picture(t, mesh, raster, grad_positions);
    t.input("boundaries", boundaries, Dtype::Int32, "N H L");
    t.input("uv_triangles", options.attribute_triangles, kIndex, "T 3").optional();
    t.input("texels", texels, kStored, "N|1 Ht Wt C").optional().gradient(grad_texels);
    t.input("mips", mips, kStored, "K C").dtype_of("texels").optional().gradient(grad_mips);
    t.input("uv", uv, kStored, "N|1 U 2 or U 2").required_with("texels").gradient(grad_uv);
    t.input("colors", colors, kStored, "N|1 U C or U C")
        .required_without("texels")
        .gradient(grad_colors);
    t.limit("U", INT32_MAX);
    t.limit("C", INT32_MAX);
    t.output("color", color, kReal, "N H W C").gradient(grad_color);
    t.output("coverage", coverage, kReal, "N H W").optional().gradient(grad_coverage);
  }

  void validate(const Checks& check) const {
    if (!raster.triangle_id) check.fail("`raster.triangle_id` is required, with shape [N, H, W]");
    if (texels && options.texture.boundary == Boundary::Cube) {
      check.fail("`boundary` must be that of a flat texture, but is that of a cube map");
    }
  }

  void forward(const Context& context, const Checks& check) const {
    const Shading shading(check, mesh, raster, boundaries, material(), options);
    expect_writes(context, {color, coverage});

    with_real(check.real(), [&]<class Real>() {
      on_backend(context, [&](auto& backend) {
        Real* const spare = backend.template scratch<Real>(color.shape.count());
        shading.draw(backend, color.as<Real>(), spare, coverage.as<Real>());
        for_each_edge_pixel(backend, shading.extent, shading.edge_mask(),
                            Blend<Boundaries<Real>>{shading.edges<Real>(), shading.channels, spare,
                                                    color.as<Real>(), coverage.as<Real>()});
      });
    });
  }

  void backward(const Context& context, const Checks& check) const {
    const Shading shading(check, mesh, raster, boundaries, material(), options);
    check_mip_gradient(check, options.texture, grad_mips);
    const MaterialGradients grad_material{texels ? grad_uv : grad_colors, grad_texels, grad_mips};
    with_real(check.real(), [&]<class Real>() {
      on_backend(context, [&](auto& backend) {
        differentiate(backend, shading, grad_color.as<Real>(), grad_coverage.as<Real>(),
                      grad_positions, grad_material);
      });
    });
  }

  void tangent(const Context& context, const Checks& check) const {
    const Shading shading(check, mesh, raster, boundaries, material(), options);
    const int64_t count = shading.extent.count() * shading.channels;
    with_real(check.real(), [&]<class Real>() {
      on_backend(context, [&](auto& backend) {
        const MeshLookup<Real> look_up = shading.look_up<Real>();
        ShadeTangent<Real> body{look_up,
                                {look_up.geometry, look_up.grid, grad_positions.as<Real>()},
                                {material().attributes, texels ? grad_uv : grad_colors},
                                {},
                                shading.texture.has_value(),
                                backend.template scratch<Real>(count)};
        if (shading.texture) {
          body.texture =
              MovingTexture<Real, false>::of(backend, *shading.texture, grad_texels, grad_mips);
        }
        for_each_pixel(backend, shading.extent, body);

        Real* const unblended = backend.template scratch<Real>(count);
        shading.draw(backend, unblended, unblended, nullptr);
        const Blend<Boundaries<Real>> blend{shading.edges<Real>(), shading.channels, unblended,
                                            output_tangent<Real>(grad_color),
                                            output_tangent<Real>(grad_coverage)};
        blend_tangent(backend, shading.edge_mask(), blend, body.colors, grad_positions.as<Real>());
      });
    });
  }
};

const Registration<Shade> kRegistration;

}  // namespace

void shade(const Context& context, const Mesh& mesh, const Raster& raster, const Array& boundaries,
           const Material& material, const ShadeOptions& options, const MutableArray& color,
           const MutableArray& coverage) {
  run_forward(context, Shade{mesh, raster, boundaries, options, color, coverage}.with(material));
}

void shade_backward(const Context& context, const Mesh& mesh, const Raster& raster,
                    const Array& boundaries, const Material& material, const ShadeOptions& options,
                    const Array& grad_color, const Array& grad_coverage,
                    const MutableArray& grad_positions, const MaterialGradients& grad_material) {
  run_backward(
      context,
      Shade{mesh, raster, boundaries, options, {}, {}, grad_color, grad_coverage, grad_positions}
          .with(material, grad_material));
}

}  // namespace backlit
