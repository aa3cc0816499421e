// The operator that shades surfaces.
#include "core/operator.h"
#include "core/pages.h"
#include "core/summation.h"
#include "mesh/materials/passes.h"
#include "mesh/tables.h"

namespace backlit {
namespace shading {
namespace {

template <class Real, class A>
auto pointers(const SurfaceArrays<A>& a) {
  const auto of = [](const A& array) { return array.template as<Real>(); };
  return SurfaceArrays<decltype(of(a.normals))>{of(a.base_color), of(a.normals),   of(a.positions),
                                                of(a.metallic),   of(a.roughness), of(a.occlusion),
                                                of(a.emission)};
}

template <class Real, class A>
LightArrays<const Real*> pointers(const LightArrays<A>& a) {
  const auto of = [](const Array& array) { return array.as<Real>(); };
  return {of(a.eyes),  of(a.environment), of(a.prefiltered),
          of(a.lamps), of(a.lamp_colors), of(a.visibility)};
}

struct ShadeSurfaces {
  static constexpr auto kName = "shade_surfaces";
  SurfaceArrays<Array> surfaces;
  LightArrays<Array> lights;
  MutableArray radiance;
  Array grad_radiance;
  SurfaceArrays<MutableArray> grad_surfaces;
  LightArrays<MutableArray> grad_lights;

  void declare(Table& t) const {
    t.input("base_color", surfaces.base_color, kReal, "N H W 3").gradient(grad_surfaces.base_color);
    t.input("normals", surfaces.normals, kReal, "N H W 3").gradient(grad_surfaces.normals);
    t.input("positions", surfaces.positions, kReal, "N H W 3").gradient(grad_surfaces.positions);
    t.input("metallic", surfaces.metallic, kReal, "N H W").gradient(grad_surfaces.metallic);
    t.input("roughness", surfaces.roughness, kReal, "N H W").gradient(grad_surfaces.roughness);
    t.input("occlusion", surfaces.occlusion, kReal, "N H W")
        .optional()
        .gradient(grad_surfaces.occlusion);
    t.input("emission", surfaces.emission, kReal, "N H W 3")
        .optional()
        .gradient(grad_surfaces.emission);
    mesh::declare_extent(t);

    t.input("eyes", lights.eyes, kReal, "N 4").gradient(grad_lights.eyes);
    t.input("environment", lights.environment, kReal, "He We 3")
        .optional()
        .gradient(grad_lights.environment);
    t.input("prefiltered", lights.prefiltered, kReal, "K Hp Wp 3")
        .required_with("environment")
        .gradient(grad_lights.prefiltered);
    t.input("visibility", lights.visibility, kReal, "N H W L")
        .optional()
        .gradient(grad_lights.visibility);
    t.input("lamps", lights.lamps, kReal, "L 4")
        .required_with("visibility")
        .gradient(grad_lights.lamps);
    t.input("lamp_colors", lights.lamp_colors, kReal, "L 3")
        .required_with("lamps")
        .gradient(grad_lights.lamp_colors);
    for (const char* side : {"He", "We"}) t.limit(side, 1 << 15);
    for (const char* side : {"Hp", "Wp"}) t.limit(side, 1 << 12);
    t.limit("K", 64);
    t.limit("L", 1 << 16);
    t.output("radiance", radiance, kReal, "N H W 3").gradient(grad_radiance);
  }

  void validate(const Checks& check) const {
    if (!lights.environment != !lights.prefiltered || !lights.lamps != !lights.lamp_colors) {
      check.fail("`prefiltered` needs `environment`, and `lamp_colors` needs `lamps`");
    }
    if (lights.environment &&
        (check["He"] * check["We"] * check["Hp"] * check["Wp"] == 0 || check["K"] < 2)) {
      check.fail(
          "`environment` and `prefiltered` must have texels, and the latter two levels or more");
    }
  }

  void forward(const Context& context, const Checks& check) const {
    expect_writes(context, {radiance});
    with_real(check.real(), [&]<class Real>() {
      const Shade<Real> body{scene<Real>(check), radiance.as<Real>()};
      on_backend(context,
                 [&](auto& backend) { for_each_pixel(backend, mesh::extent_of(check), body); });
    });
  }

  void backward(const Context& context, const Checks& check) const {
    const mesh::Extent extent = mesh::extent_of(check);
    expect_writes(context,
                  {grad_surfaces.base_color, grad_surfaces.normals, grad_surfaces.positions});
    with_real(check.real(), [&]<class Real>() {
      ShadeBackward<Real> body{scene<Real>(check), grad_radiance.as<Real>(),
                               pointers<Real>(grad_surfaces), grad_lights.visibility.as<Real>()};
      on_backend(context, [&](auto& backend) {
        Summation<Real> summation(backend, 12 * extent.count());
        summation.into(grad_lights.environment, body.grad_lights.environment);
        summation.into(grad_lights.prefiltered, body.grad_lights.prefiltered);
        summation.into_copies(grad_lights.eyes, body.grad_lights.eyes);
        summation.into_copies(grad_lights.lamps, body.grad_lights.lamps);
        summation.into_copies(grad_lights.lamp_colors, body.grad_lights.lamp_colors);
        summation.run([&] { for_each_pixel(backend, extent, body); });
      });
    });
  }

  void tangent(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const auto surface_tangents =
          bit_cast<SurfaceArrays<const Real*>>(pointers<Real>(grad_surfaces));
      const ShadeTangent<Real> body{scene<Real>(check), surface_tangents,
                                    pointers<Real>(grad_lights),
                                    output_tangent<Real>(grad_radiance)};
      on_backend(context,
                 [&](auto& backend) { for_each_pixel(backend, mesh::extent_of(check), body); });
    });
  }

  template <class Real>
  [[nodiscard]] Scene<Real> scene(const Checks& check) const {
    const auto size = [&](const Array& of, const char* name) {
      return of ? static_cast<int>(check[name]) : 0;
    };
    const Array& sky = lights.environment;
    return {pointers<Real>(surfaces),
            {pointers<Real>(lights),
             {size(sky, "He"), size(sky, "We")},
             {size(sky, "Hp"), size(sky, "Wp")},
             size(sky, "K") - 1,
             size(lights.lamps, "L")}};
  }
};

const Registration<ShadeSurfaces> kRegistration;

}  // namespace
}  // namespace shading

void shade_surfaces(const Context& context, const SurfaceArrays<Array>& surfaces,
                    const LightArrays<Array>& lights, const MutableArray& radiance) {
  run_forward(context, shading::ShadeSurfaces{surfaces, lights, radiance});
}

void shade_surfaces_backward(const Context& context, const SurfaceArrays<Array>& surfaces,
                             const LightArrays<Array>& lights, const Array& grad_radiance,
                             const SurfaceArrays<MutableArray>& grad_surfaces,
                             const LightArrays<MutableArray>& grad_lights) {
  run_backward(context, shading::ShadeSurfaces{
                            surfaces, lights, {}, grad_radiance, grad_surfaces, grad_lights});
}

}  // namespace backlit
