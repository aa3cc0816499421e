#include "mesh/rasterize/rasterize.h"

#include "core/operator.h"
#include "core/pages.h"
#include "core/summation.h"
#include "mesh/tables.h"
#include "mesh/tangents/tangents.h"

namespace backlit {
namespace {

using namespace mesh;

struct Rasterize {
  static constexpr auto kName = "rasterize";
  Mesh mesh;
  RasterizeOptions options;
  MutableRaster raster;
  Raster grad_raster;
  MutableArray grad_positions;
  bool differentiate_derivatives = true;

  void declare(Table& t) const {
    t.option("height", options.height).between(1, kMaxImageSide).binds("H");
    t.option("width", options.width).between(1, kMaxImageSide).binds("W");
    t.option("cull_back_faces", options.cull_back_faces);
    t.option("y_down", options.y_down);
    t.option("keep_ties", options.keep_ties);
    t.option("damped_gradients", options.damped_gradients);
    t.option("differentiate_derivatives", differentiate_derivatives);

    declare_mesh(t, mesh, grad_positions);
    t.input("ranges", options.ranges, kIndex, "N 2").optional();
    t.size("N", 1);
    t.input("behind", options.behind, Dtype::Int32, "N H W 2").optional();
    declare_extent(t);

    t.output("barycentrics", raster.barycentrics, kReal, "N H W 2")
        .optional()
        .gradient(grad_raster.barycentrics);
    t.output("depth", raster.depth, kReal, "N H W").optional().gradient(grad_raster.depth);
    t.output("derivatives", raster.derivatives, kReal, "N H W 4")
        .optional()
        .gradient(grad_raster.derivatives);
    t.output("packed", raster.packed, kReal, "N H W 4").optional().gradient(grad_raster.packed);
    t.output("mask", raster.mask, Dtype::Bool, "N H W").optional();
    t.output("layer", raster.layer, Dtype::Int32, "N H W 2").optional();
    // The adjoint has ids of its own, so that a packed raster may be edited in place.
    t.residual("triangle_id", raster.triangle_id, Dtype::Int32, "N H W");
  }

  void forward(const Context& context, const Checks& check) const {
    const Extent extent = extent_of(check);
    if (extent.count() == 0) return;
    expect_writes(context, {raster.triangle_id, raster.barycentrics, raster.depth, raster.mask,
                            raster.derivatives, raster.packed, raster.layer});

    with_real(check.real(), [&]<class Real>() {
      on_backend(context, [&](auto& backend) {
        draw(backend, Drawing<Real>(mesh, options, extent), RasterWriter<Real>(raster, extent));
      });
    });
  }

  void backward(const Context& context, const Checks& check) const {
    const Extent extent = extent_of(check);
    if (!grad_positions) return;

    with_real(check.real(), [&]<class Real>() {
      RasterizeBackward<Real> body{.geometry = Geometry<Real>(mesh),
                                   .grid = PixelGrid<Real>(extent),
                                   .triangle_ids = raster.triangle_id.as<int32_t>(),
                                   .grad_raster = RasterReader<Real>(grad_raster),
                                   .grad_derivatives = differentiate_derivatives
                                                           ? grad_raster.derivatives.as<Real>()
                                                           : nullptr,
                                   .damped = options.damped_gradients};
      on_backend(context, [&](auto& backend) {
        Summation<Real> summation(backend, 12 * extent.count());
        summation.into_copies(grad_positions, body.grad_positions);
        summation.run([&] { for_each_pixel(backend, extent, body); });
      });
    });
  }

  void tangent(const Context& context, const Checks& check) const {
    const Extent extent = extent_of(check);
    with_real(check.real(), [&]<class Real>() {
      const RasterizeTangent<Real> body{{Geometry<Real>(mesh), PixelGrid<Real>(extent),
                                         grad_positions.as<Real>(), options.damped_gradients},
                                        raster.triangle_id.as<int32_t>(),
                                        differentiate_derivatives && grad_raster.derivatives,
                                        output_tangent<Real>(grad_raster.barycentrics),
                                        output_tangent<Real>(grad_raster.depth),
                                        output_tangent<Real>(grad_raster.derivatives),
                                        output_tangent<Real>(grad_raster.packed)};
      on_backend(context, [&](auto& backend) { for_each_pixel(backend, extent, body); });
    });
  }
};

const Registration<Rasterize> kRegistration;

}  // namespace

void rasterize(const Context& context, const Mesh& mesh, const RasterizeOptions& options,
               const MutableRaster& raster) {
  run_forward(context, Rasterize{mesh, options, raster});
}

void rasterize_backward(const Context& context, const Mesh& mesh, const RasterizeOptions& options,
                        const Array& triangle_id, const Raster& grad_raster,
                        const MutableArray& grad_positions) {
  run_backward(
      context,
      Rasterize{
          mesh, options, {.triangle_id = as_saved(triangle_id)}, grad_raster, grad_positions});
}

}  // namespace backlit
