#include "backlit/isosurface.h"
#include "backlit/rays.h"
#include "backlit/shading.h"
#include "hostile.h"

namespace backlit {
namespace {

TEST_F(Hostile, SurfacesAreShaded) {
  repeat([&] {
    const int height = pick(0, 6), width = pick(1, 19), lamps = pick(0, 3);
    const Shape plane{2, height, width}, vectors{2, height, width, 3};
    const SurfaceArrays<Array> surfaces{reals(vectors), reals(vectors), reals(vectors),
                                        reals(plane),   reals(plane),   reals(plane),
                                        reals(vectors)};
    const LightArrays<Array> lights{reals({2, 4}),
                                    reals({pick(1, 4), pick(1, 5), 3}),
                                    reals({pick(2, 4), pick(1, 4), pick(1, 5), 3}),
                                    reals({lamps, 4}),
                                    reals({lamps, 3}),
                                    reals({2, height, width, lamps})};
    shade_surfaces(context, surfaces, lights, output(vectors));
    shade_surfaces_backward(context, surfaces, lights, reals(vectors),
                            {output(vectors), output(vectors), output(vectors), output(plane),
                             output(plane), output(plane), output(vectors)},
                            {gradient_of(lights.eyes), gradient_of(lights.environment),
                             gradient_of(lights.prefiltered), gradient_of(lights.lamps),
                             gradient_of(lights.lamp_colors), gradient_of(lights.visibility)});
  });
}

TEST_F(Hostile, TrianglesAreTraced) {
  repeat([&] {
    const int vertices = pick(0, 30), rays = pick(0, 90);
    const TraceArrays<Array> inputs{reals({vertices, 3}), reals({rays, 3}), reals({rays, 3})};
    const TriangleTraceOptions options{.triangles = indices({pick(0, 40), 3}, vertices),
                                       .tmins = reals({rays}, -1, 0.1F),
                                       .tmaxes = reals({rays}, 0, 3),
                                       .any_hit = pick(0, 1) == 0};
    const TriangleHits<MutableArray> hits{output({rays}, Dtype::Int32), output({rays, 2}),
                                          output({rays})};
    trace_triangles(context, inputs, options, hits);
    trace_triangles_backward(context, inputs, options,
                             {hits.triangle_id, hits.barycentrics, hits.distance},
                             {{}, reals({rays, 2}), reals({rays})},
                             {gradient_of(inputs.vertices), output({rays, 3}), output({rays, 3})});
  });
}

TEST_F(Hostile, IsosurfacesAreExtracted) {
  repeat([&] {
    const int x = pick(0, 5), y = pick(1, 4), z = pick(1, 37), room = pick(0, 1500);
    const ScalarGrid grid{reals({x, y, z}), pick(0, 1) == 0 ? reals({x, y, z, 3}) : Array()};
    const MutableArray index = blank({isosurface_index_rows(x, y, z), 6}, Dtype::Int32);
    index_isosurface(context, grid, index, output({2}, Dtype::Int32));
    isosurface(context, grid, index, output({room, 3}), output({2 * room, 3}, Dtype::Int32));
    isosurface_backward(context, grid, index, 2 * room, reals({room, 3}), gradient_of(grid.values),
                        gradient_of(grid.offsets));
  });
}

}  // namespace
}  // namespace backlit
