// The entry points of the mesh operators.
#include "backlit/mesh.h"

#include <array>

#include "arguments.h"
#include "backlit/nvdiffrast.h"

namespace backlit::bindings {
namespace {

Mesh mesh_of(const Arguments& a) { return {a["positions"], a["triangles"], a["topology"]}; }

MutableRaster raster_of(const Arguments& a) {
  return {a["triangle_id"], a["barycentrics"], a["depth"], a["mask"],
          a["derivatives"], a["packed"],       a["layer"]};
}

MutableRaster grad_raster_of(const Arguments& a) {
  return {.barycentrics = a["grad_barycentrics"],
          .depth = a["grad_depth"],
          .derivatives = a["grad_derivatives"],
          .packed = a["grad_packed"]};
}

RasterizeOptions rasterize_options(const Arguments& a) {
  return {.height = a.integer("height"),
          .width = a.integer("width"),
          .ranges = a["ranges"],
          .behind = a["behind"],
          .cull_back_faces = a.flag("cull_back_faces"),
          .damped_gradients = a.flag("damped_gradients")};
}

template <class A>
std::vector<BasicInterpolated<A>> interpolated(const Arguments& a, std::string_view values,
                                               std::string_view derivatives, std::size_t count) {
  const std::vector<MutableArray> first = a.mutable_list(values, static_cast<int>(count));
  const std::vector<MutableArray> second = a.mutable_list(derivatives, static_cast<int>(count));
  std::vector<BasicInterpolated<A>> images(count);
  for (std::size_t i = 0; i < count; ++i) images[i] = {first[i], second[i]};
  return images;
}

TextureInputs texture_inputs(const Arguments& a) {
  return {a["texels"], a["mips"], a["uv"], a["uv_derivatives"], a["level_bias"]};
}

TextureOptions texture_options(const Arguments& a) {
  return {a.choice<Filter>("filter"), a.choice<Boundary>("boundary"), a.flag("built_mips")};
}

Material material_of(const Arguments& a) { return {a["attributes"], a["texels"], a["mips"]}; }

ShadeOptions shade_options(const Arguments& a) { return {a["uv_triangles"], texture_options(a)}; }

constexpr auto kEntryPoints = std::to_array<EntryPoint>({
    {"rasterize",
     [](const Context& context, const Arguments& a) {
       rasterize(context, mesh_of(a), rasterize_options(a), raster_of(a));
     }},
    {"rasterize_backward",
     [](const Context& context, const Arguments& a) {
       MutableRaster grad_raster = grad_raster_of(a);
       if (!a.flag("differentiate_derivatives")) grad_raster.derivatives = {};
       rasterize_backward(context, mesh_of(a), rasterize_options(a), a["triangle_id"], grad_raster,
                          a["grad_positions"]);
     }},
    {"interpolate",
     [](const Context& context, const Arguments& a) {
       const std::vector<Array> attributes = a.list("attributes");
       interpolate(context, attributes, raster_of(a), a["triangles"],
                   interpolated<MutableArray>(a, "values", "slopes", attributes.size()));
     }},
    {"interpolate_backward",
     [](const Context& context, const Arguments& a) {
       const std::vector<Array> attributes = a.list("attributes");
       interpolate_backward(context, attributes, raster_of(a), a["triangles"],
                            interpolated<Array>(a, "grad_values", "grad_slopes", attributes.size()),
                            a.mutable_list("grad_attributes", static_cast<int>(attributes.size())),
                            grad_raster_of(a));
     }},
    {"build_mips", [](const Context& context,
                      const Arguments& a) { build_mips(context, a["texels"], a["mips"]); }},
    {"texture",
     [](const Context& context, const Arguments& a) {
       texture(context, texture_inputs(a), texture_options(a), a["color"]);
     }},
    {"texture_backward",
     [](const Context& context, const Arguments& a) {
       texture_backward(context, texture_inputs(a), texture_options(a), a["grad_color"],
                        {a["grad_texels"], a["grad_mips"], a["grad_uv"], a["grad_uv_derivatives"],
                         a["grad_level_bias"]});
     }},
    {"shade",
     [](const Context& context, const Arguments& a) {
       shade(context, mesh_of(a), raster_of(a), a["boundaries"], material_of(a), shade_options(a),
             a["color"], a["coverage"]);
     }},
    {"shade_backward",
     [](const Context& context, const Arguments& a) {
       shade_backward(context, mesh_of(a), raster_of(a), a["boundaries"], material_of(a),
                      shade_options(a), a["grad_color"], a["grad_coverage"], a["grad_positions"],
                      {a["grad_attributes"], a["grad_texels"], a["grad_mips"]});
     }},
    {"build_topology",
     [](const Context& context, const Arguments& a) {
       build_topology(context, a["triangles"], a["topology"]);
     }},
    {"find_boundaries",
     [](const Context& context, const Arguments& a) {
       find_boundaries(context, mesh_of(a), raster_of(a), a["boundaries"]);
     }},
    {"antialias",
     [](const Context& context, const Arguments& a) {
       antialias(context, mesh_of(a), raster_of(a), a["boundaries"], a["color"], a["blended"]);
     }},
    {"antialias_backward",
     [](const Context& context, const Arguments& a) {
       antialias_backward(context, mesh_of(a), raster_of(a), a["boundaries"], a["color"],
                          a["grad_blended"], a["grad_color"], a["grad_positions"]);
     }},
    {"build_wings",
     [](const Context& context, const Arguments& a) {
       nvdiffrast::build_wings(context, a["triangles"], a["opposite_vertices"]);
     }},
    {"antialias_silhouettes",
     [](const Context& context, const Arguments& a) {
       nvdiffrast::antialias_silhouettes(context, mesh_of(a), raster_of(a), a["opposite_vertices"],
                                         a["color"], a["blended"], a["silhouettes"]);
     }},
    {"antialias_silhouettes_backward",
     [](const Context& context, const Arguments& a) {
       nvdiffrast::antialias_silhouettes_backward(
           context, mesh_of(a), raster_of(a), a["silhouettes"], a["color"],
           a.real("pos_gradient_boost"), a["grad_blended"], a["grad_color"], a["grad_positions"]);
     }},
});

const Registration kRegistration(kEntryPoints);

}  // namespace
}  // namespace backlit::bindings
