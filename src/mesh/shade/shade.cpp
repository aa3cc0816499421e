#include "mesh/shade/shade.h"

#include <optional>

#include "core/pages.h"

namespace backlit {
namespace {

using namespace mesh;

/// The checked arguments of a call. Binds N, H, W and C.
class Shading {
 public:
  Shading(Checks& check, const Mesh& mesh, const Array& triangle_id, const Material& material,
          const ShadeOptions& options)
      : mesh_(mesh), triangle_id_(triangle_id), material_(material), options_(options) {
    check.array("triangle_id", triangle_id, Dtype::Int32, "N H W");
    check_mesh(check, mesh);
    check.optional("uv_triangles", options.attribute_triangles, kIndex, "T 3");
    extent = checked_extent(check);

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
  }

  template <class Real>
  [[nodiscard]] MeshLookup<Real> look_up() const {
    const Array& triangles =
        options_.attribute_triangles ? options_.attribute_triangles : mesh_.triangles;
    return {Geometry<Real>(mesh_), PixelGrid<Real>(extent), triangle_id_.as<int32_t>(),
            Triangles(triangles)};
  }

  /// Coordinates are one group of two channels, in either precision.
  template <class Real>
  [[nodiscard]] Attributes<Real> attributes() const {
    Attributes<Real> attributes(material_.attributes);
    if (texture) attributes.groups = 1;
    return attributes;
  }

  Extent extent{};
  std::optional<Texture> texture;

 private:
  const Mesh& mesh_;
  const Array& triangle_id_;
  const Material& material_;
  const ShadeOptions& options_;
};

}  // namespace

void shade(const Context& context, const Mesh& mesh, const Array& triangle_id,
           const Material& material, const ShadeOptions& options, const MutableArray& color,
           const MutableArray& coverage) {
  Checks check("shade", context);
  const Shading shading(check, mesh, triangle_id, material, options);
  check.array("color", color, kReal, "N H W C");
  check.optional("coverage", coverage, kReal, "N H W 1");
  expect_writes(context, {color, coverage});
  const auto run = [&](const auto& body) {
    on_backend(context, [&](auto& backend) { for_each_pixel(backend, shading.extent, body); });
  };

  if (shading.texture) {
    shading.texture->with_sampler<false>([&]<class Sampler>(const Sampler& sampler) {
      using Real = typename Sampler::Real;
      run(ShadeTexture<Sampler>{shading.look_up<Real>(), shading.attributes<Real>(), sampler,
                                color.as<Real>(), coverage.as<Real>()});
    });
  } else {
    with_real(check.real(), [&]<class Real>() {
      run(ShadeColors<Real>{shading.look_up<Real>(),
                            {shading.attributes<Real>(), color.as<Real>()},
                            coverage.as<Real>()});
    });
  }
}

void shade_backward(const Context& context, const Mesh& mesh, const Array& triangle_id,
                    const Material& material, const ShadeOptions& options, const Array& grad_color,
                    const MutableArray& grad_positions, const MaterialGradients& grad_material) {
  Checks check("shade_backward", context);
  const Shading shading(check, mesh, triangle_id, material, options);
  check.array("grad_color", grad_color, kReal, "N H W C");
  check.gradient("grad_positions", grad_positions, mesh.positions);
  check.gradient("grad_attributes", grad_material.attributes, material.attributes);
  check_texel_gradients(check, material.texels, material.mips, options.texture,
                        grad_material.texels, grad_material.mips);
  const Extent extent = shading.extent;

  if (shading.texture) {
    shading.texture->with_sampler<false>([&]<class Sampler>(const Sampler& sampler) {
      using Real = typename Sampler::Real;
      ShadeTextureBackward<Sampler> body{
          shading.look_up<Real>(), {shading.attributes<Real>()}, sampler, grad_color.as<Real>()};
      on_backend(context, [&](auto& backend) {
        Summation<Real> summation(backend, 12 * extent.count());
        summation.into_copies(grad_positions, body.grad_positions);
        summation.into_copies(grad_material.attributes, body.uv.grad_attributes);
        shading.texture->sum_gradients(backend, summation, grad_material.texels, grad_material.mips,
                                       body.grad_texels,
                                       [&] { for_each_pixel(backend, extent, body); });
      });
    });
  } else {
    with_real(check.real(), [&]<class Real>() {
      ShadeColorsBackward<Real> body{shading.look_up<Real>(),
                                     {shading.attributes<Real>(), grad_color.as<Real>()}};
      on_backend(context, [&](auto& backend) {
        Summation<Real> summation(backend, 12 * extent.count());
        summation.into_copies(grad_positions, body.grad_positions);
        summation.into_copies(grad_material.attributes, body.colors.grad_attributes);
        summation.run([&] { for_each_pixel(backend, extent, body); });
      });
    });
  }
}

}  // namespace backlit
