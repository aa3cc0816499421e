#include "mesh/rasterize/surfaces_cpu.h"

namespace backlit::mesh {
namespace {

template <class Real>
struct SurfaceColumns {
  BACKLIT_HD Surface<Real> operator[](int i) const {
    return {barycentrics[i], depth[i], derivatives[i]};
  }

  BACKLIT_HD void set(int i, const Surface<Real>& surface) {
    barycentrics.set(i, surface.barycentrics);
    depth.set(i, surface.depth);
    derivatives.set(i, surface.derivatives);
  }

  Column<Vec2<Real>> barycentrics;
  Column<Real> depth;
  Column<Vec4<Real>> derivatives;
};

}  // namespace

template <class Real>
void write_run(const Geometry<Real>& geometry, const RasterWriter<Real>& shared_writer, Run run,
               const int* triangles) {
  vectorized([&] {
    const RasterWriter<Real> writer = shared_writer;
    if (all_empty(triangles, run.count)) {
      for (int i = 0; i < run.count; ++i) writer.store(run[i].index, -1, {});
      return;
    }

    // A triangle of zeros has a surface of zeros.
    Column<Corners<Vec4<Real>>> corners;
    for (int i = 0; i < run.count; ++i) {
      if (triangles[i] < 0) corners.set(i, {});
      else corners.set(i, geometry.corners(run.first.image, geometry.triangles[triangles[i]]));
    }
    SurfaceColumns<Real> surfaces;
    for (int i = 0; i < run.count; ++i) {
      surfaces.set(i, TriangleAtPixel<Real>(corners[i], writer.grid, run[i]).surface());
    }
    for (int i = 0; i < run.count; ++i) writer.store(run[i].index, triangles[i], surfaces[i]);
  });
}

template <class Real>
void visit(const RasterizeBackward<Real>& body, Run run) {
  vectorized([&] {
    const Geometry<Real> geometry = body.geometry;
    const int* const triangles = body.triangle_ids + run.first.index;
    if (all_empty(triangles, run.count)) return;

    // Gather the pixels that have a gradient.
    int count = 0;
    Column<int> places;
    Column<Corners<Vec4<Real>>> corners;
    SurfaceColumns<Real> grads;
    for (int i = 0; i < run.count; ++i) {
      const Corners<int> vertices = geometry.triangles[triangles[i]];
      if (!geometry.vertices.has(vertices)) continue;
      const Surface<Real> grad = body.incoming(run[i].index);
      places.set(count, i);
      corners.set(count, geometry.corners(run.first.image, vertices));
      grads.set(count, grad);
      count += !is_zero(grad);
    }

    Column<Corners<Vec4<Real>>> terms;
    const PixelGrid<Real> grid = body.grid;
    const auto differentiate = [&](auto damped) {
      for (int k = 0; k < count; ++k) {
        const TriangleAtPixel<Real> seen(corners[k], grid, run[places[k]]);
        terms.set(k, seen.surface_backward(grads[k], damped));
      }
    };
    if (body.damped) differentiate(std::true_type{});
    else differentiate(std::false_type{});

    CornerSums<Real, 4> sums(body.grad_positions);
    for (int k = 0; k < count; ++k) {
      const int triangle = triangles[places[k]];
      if (triangle != sums.triangle()) {
        sums.start(triangle, geometry.vertices.rows(run.first.image, geometry.triangles[triangle]));
      }
      sums.add(terms[k]);
    }
    sums.hand_in();
  });
}

template void write_run(const Geometry<float>&, const RasterWriter<float>&, Run, const int*);
template void write_run(const Geometry<double>&, const RasterWriter<double>&, Run, const int*);
template void for_each_pixel(Cpu&, const Extent&, const RasterizeBackward<float>&);
template void for_each_pixel(Cpu&, const Extent&, const RasterizeBackward<double>&);

}  // namespace backlit::mesh
