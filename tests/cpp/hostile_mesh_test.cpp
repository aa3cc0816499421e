#include "backlit/mesh.h"
#include "backlit/nvdiffrast.h"
#include "hostile.h"

namespace backlit {
namespace {

TEST_F(Hostile, MeshesAreRasterizedAndAntialiased) {
  repeat([&] {
    const int vertices = pick(0, 30);
    const int triangles = pick(0, 40);
    const int height = pick(1, 40);
    const int width = pick(1, 40);
    Mesh mesh{reals({2, vertices, 4}, -0.8F, 1.2F), indices({triangles, 3}, vertices)};
    const RasterizeOptions options{.height = height, .width = width};
    const MutableRaster raster{.triangle_id = output({2, height, width}, Dtype::Int32),
                               .barycentrics = output({2, height, width, 2}),
                               .depth = output({2, height, width}),
                               .derivatives = output({2, height, width, 4})};
    rasterize(context, mesh, options, raster);
    const auto* const ids = raster.triangle_id.as<std::int32_t>();
    EXPECT_TRUE(std::all_of(ids, ids + 2 * height * width,
                            [&](std::int32_t id) { return id >= -1 && id < triangles; }));

    const Raster grad_raster{.barycentrics = reals(raster.barycentrics.shape),
                             .depth = reals(raster.depth.shape),
                             .derivatives = reals(raster.derivatives.shape)};
    rasterize_backward(context, mesh, options, raster.triangle_id, grad_raster,
                       gradient_of(mesh.positions));

    // Programs edit rasters and keep topologies, so these may be corrupt too.
    const Raster edited{.triangle_id = indices(raster.triangle_id.shape, triangles),
                        .depth = reals(raster.depth.shape)};
    const Raster seen = pick(0, 1) == 0 ? edited : Raster(raster);
    const MutableArray topology = output({triangles, 3, pick(2, 3)}, Dtype::Int32);
    if (topology.shape[2] == 2) build_topology(context, mesh.triangles, topology);
    else build_topology(context, reals({vertices, 3}), mesh.triangles, topology);
    mesh.topology = pick(0, 1) == 0 ? indices(topology.shape, triangles) : Array(topology);
    const MutableArray found = blank({2, height, boundary_row_length(width)}, Dtype::Int32);
    const int keys = 4 * 2 * height * width;  // Only those of pairs with an edge are written.
    expect_written({found.as<std::int32_t>() + keys, {found.shape.count() - keys}});
    find_boundaries(context, mesh, seen, found);
    const Array table = pick(0, 3) == 0 ? indices(found.shape, vertices) : Array(found);
    const Array color = reals({2, height, width, pick(1, 5)});
    antialias(context, mesh, seen, table, color, output(color.shape));
    antialias_backward(context, mesh, seen, table, color, reals(color.shape), gradient_of(color),
                       gradient_of(mesh.positions));

    const bool textured = pick(0, 1) == 0;
    const Material material{reals({vertices, textured ? 2 : 3}),
                            textured ? reals({1, 5, 4, 3}) : Array()};
    const MutableArray shaded = output({2, height, width, 3});
    shade(context, mesh, seen, table, material, {}, shaded, output({2, height, width}));
    shade_backward(context, mesh, seen, table, material, {}, reals(shaded.shape),
                   reals({2, height, width}), gradient_of(mesh.positions),
                   {gradient_of(material.attributes),
                    textured ? gradient_of(material.texels) : MutableArray()});

    const Array opposite_vertices = pick(0, 1) == 0 ? indices({triangles, 3}, vertices) : Array();
    const MutableArray edges = output({2, height, (width + 7) / 8}, Dtype::Int32);
    nvdiffrast::antialias_silhouettes(context, mesh, seen, opposite_vertices, color,
                                      output(color.shape), edges);
    nvdiffrast::antialias_silhouettes_backward(context, mesh, seen, edges, color, 1,
                                               reals(color.shape), gradient_of(color),
                                               gradient_of(mesh.positions));
  });
}

TEST_F(Hostile, AttributesAreInterpolated) {
  repeat([&] {
    const int vertices = pick(0, 30);
    const int count = pick(0, 40);
    const int channels = pick(1, 9);
    const Array triangles = indices({count, 3}, vertices);
    const Array attributes = reals({vertices, channels});
    const Raster raster{.triangle_id = indices({2, 7, 13}, count),
                        .barycentrics = reals({2, 7, 13, 2}),
                        .derivatives = reals({2, 7, 13, 4})};
    const MutableInterpolated out{output({2, 7, 13, channels}), output({2, 7, 13, 2 * channels})};
    interpolate(context, std::array{attributes}, raster, triangles, std::array{out});

    const Interpolated grad_out{reals(out.values.shape), reals(out.derivatives.shape)};
    interpolate_backward(context, std::array{attributes}, raster, triangles, std::array{grad_out},
                         std::array{gradient_of(attributes)},
                         {.barycentrics = gradient_of(raster.barycentrics),
                          .derivatives = gradient_of(raster.derivatives)});
  });
}

TEST_F(Hostile, TexturesAreSampled) {
  for (int mode = 0; mode < 16; ++mode) {
    const TextureOptions options{static_cast<Filter>(mode % 4), static_cast<Boundary>(mode / 4)};
    repeat([&] {
      const bool cube = options.boundary == Boundary::Cube;
      const int side = pick(1, 12);
      const int channels = pick(1, 5);
      TextureInputs inputs{.texels = reals(cube ? Shape{1, 6, side, side, channels}
                                                : Shape{pick(1, 2), pick(1, 12), side, channels}),
                           .uv = reals({2, 5, 9, cube ? 3 : 2}, -1, 2)};
      if (options.filter >= Filter::LinearMipmapNearest) {
        const MutableArray mips = output({mip_texel_count(inputs.texels.shape, 8), channels});
        build_mips(context, inputs.texels, mips);
        inputs.mips = mips;
        inputs.uv_derivatives = reals({2, 5, 9, cube ? 6 : 4});
        inputs.level_bias = reals({2, 5, 9});
      }
      texture(context, inputs, options, output({2, 5, 9, channels}));
      texture_backward(context, inputs, options, reals({2, 5, 9, channels}),
                       {.texels = gradient_of(inputs.texels),
                        .uv = gradient_of(inputs.uv),
                        .uv_derivatives = gradient_of(inputs.uv_derivatives),
                        .level_bias = gradient_of(inputs.level_bias)});
    });
  }
}

}  // namespace
}  // namespace backlit
