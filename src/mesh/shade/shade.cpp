#include "mesh/shade/shade.h"

#include <optional>

#include "core/pages.h"
#include "mesh/antialias/antialias.h"
#include "mesh/antialias/boundary.h"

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
      : mesh_(mesh),
        raster_(raster),
        boundaries_(boundaries),
        material_(material),
        options_(options) {
    extent = check_picture(check, mesh, raster, "boundaries", boundaries);
    check.array("raster.triangle_id", raster.triangle_id, Dtype::Int32, "N H W");
    check.array("topology", mesh.topology, Dtype::Int32, "T 3");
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
    return {{mesh_, raster_, extent}, mesh_.topology.as<int32_t>(), marks()};
  }

  [[nodiscard]] const uint32_t* marks() const { return boundaries_.as<uint32_t>(); }

  template <class Real>
  [[nodiscard]] Real* scratch_image(Backend& backend) const {
    return backend.scratch<Real>(extent.count() * channels);
  }

  /// Fills the pixels that have `marks`, or all of them, with no antialiasing.
  template <class Backend, class Real>
  void paint(Backend& backend, const uint32_t* marks, Real* colors, Real* coverage) const {
    const Selection selection{extent, marks};
    if (!texture) {
      return for_each_pixel(
          backend, extent,
          ShadeColors<Real>{look_up<Real>(), {attributes<Real>(), colors}, coverage, selection});
    }
    with_flat_sampler<Real>(*texture, [&]<class Sampler>(const Sampler& sampler) {
      for_each_pixel(backend, extent,
                     ShadeTexture<Sampler>{look_up<Real>(), attributes<Real>(), sampler, colors,
                                           coverage, selection});
    });
  }

  Extent extent{};
  int64_t channels = 0;
  std::optional<Texture> texture;

 private:
  const Mesh& mesh_;
  const Raster& raster_;
  const Array& boundaries_;
  const Material& material_;
  const ShadeOptions& options_;
};

/// Without `grad_colors`, only the boundaries pass anything on.
template <class Backend, class Real>
void differentiate(Backend& backend, const Shading& shading, const Real* grad_colors,
                   const Real* grad_coverage, const MutableArray& grad_positions,
                   const MaterialGradients& grad_material) {
  const Extent extent = shading.extent;
  BlendBackward<Boundaries<Real>> blend{.edges = shading.edges<Real>(),
                                        .grad_coverage = grad_coverage};
  if (grad_colors != nullptr) {
    blend.channels = shading.channels;
    blend.grad_blended = grad_colors;
    blend.grad_colors = shading.scratch_image<Real>(backend);
    for_each_marked(backend, extent, shading.marks(),
                    CopyMarked<Real>{shading.channels, grad_colors, blend.grad_colors});
    if (grad_positions) {
      Real* const colors = shading.scratch_image<Real>(backend);
      shading.paint(backend, shading.marks(), colors, static_cast<Real*>(nullptr));
      blend.colors = colors;
    }
  }
  const ArrivingGradient<Real> arriving{{extent, shading.marks()}, blend.grad_colors, grad_colors};

  Summation<Real> summation(backend, 12 * extent.count());
  const auto adjoint = [&](const auto& body) {
    blend.grad_positions = body.grad_positions;
    run_blend_backward(backend, shading.marks(), blend);
    if (grad_colors != nullptr) for_each_pixel(backend, extent, body);
  };
  if (shading.texture) {
    with_flat_sampler<Real>(*shading.texture, [&]<class Sampler>(const Sampler& sampler) {
      ShadeTextureBackward<Sampler> body{
          shading.look_up<Real>(), {shading.attributes<Real>()}, sampler, arriving};
      summation.into_copies(grad_positions, body.grad_positions);
      summation.into_copies(grad_material.attributes, body.uv.grad_attributes);
      shading.texture->sum_gradients(backend, summation, grad_material.texels, grad_material.mips,
                                     body.grad_texels, [&] { adjoint(body); });
    });
  } else {
    ShadeColorsBackward<Real> body{shading.look_up<Real>(), {shading.attributes<Real>()}, arriving};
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
      Real* const unblended = shading.scratch_image<Real>(backend);
      shading.paint(backend, nullptr, color.as<Real>(), coverage.as<Real>());
      for_each_marked(backend, shading.extent, shading.marks(),
                      CopyMarked<Real>{shading.channels, color.as<Real>(), unblended});
      for_each_marked(backend, shading.extent, shading.marks(),
                      Blend<Boundaries<Real>>{shading.edges<Real>(), shading.channels, unblended,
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
