#include "mesh/rasterize/rasterize.h"

#include "core/pages.h"
#include "core/summation.h"

namespace backlit {
namespace mesh {

Extent check_drawing(Checks& check, const Mesh& mesh, const RasterizeOptions& options) {
  check_mesh(check, mesh);
  check.optional("ranges", options.ranges, kIndex, "N 2");
  if (mesh.positions.shape.rank() == 2 && !options.ranges) check.bind("N", 1, "positions");

  if (min(options.height, options.width) < 1 ||
      max(options.height, options.width) > kMaxImageSide) {
    check.fail("`resolution` must be two sizes from 1 to " + std::to_string(kMaxImageSide) +
               ", but is " + to_string(Shape{options.height, options.width}));
  }
  check.bind("H", options.height, "resolution");
  check.bind("W", options.width, "resolution");
  check.optional("behind", options.behind, Dtype::Int32, "N H W 2");
  return checked_extent(check);
}

}  // namespace mesh

using namespace mesh;

void rasterize(const Context& context, const Mesh& mesh, const RasterizeOptions& options,
               const MutableRaster& raster) {
  Checks check("rasterize", context);
  const Extent extent = check_drawing(check, mesh, options);
  check.optional("triangle_id", raster.triangle_id, Dtype::Int32, "N H W");
  check.optional("barycentrics", raster.barycentrics, kReal, "N H W 2");
  check.optional("depth", raster.depth, kReal, "N H W");
  check.optional("mask", raster.mask, Dtype::Bool, "N H W");
  check.optional("derivatives", raster.derivatives, kReal, "N H W 4");
  check.optional("packed", raster.packed, kReal, "N H W 4");
  check.optional("layer", raster.layer, Dtype::Int32, "N H W 2");
  if (extent.count() == 0) return;
  expect_writes(context, {raster.triangle_id, raster.barycentrics, raster.depth, raster.mask,
                          raster.derivatives, raster.packed, raster.layer});

  with_real(check.real(), [&]<class Real>() {
    on_backend(context, [&](auto& backend) {
      draw(backend, Drawing<Real>(mesh, options, extent), RasterWriter<Real>(raster, extent));
    });
  });
}

void rasterize_backward(const Context& context, const Mesh& mesh, const RasterizeOptions& options,
                        const Array& triangle_id, const Raster& grad_raster,
                        const MutableArray& grad_positions) {
  Checks check("rasterize_backward", context);
  const Extent extent = check_drawing(check, mesh, options);
  check.array("triangle_id", triangle_id, Dtype::Int32, "N H W");
  check.optional("grad_barycentrics", grad_raster.barycentrics, kReal, "N H W 2");
  check.optional("grad_depth", grad_raster.depth, kReal, "N H W");
  check.optional("grad_derivatives", grad_raster.derivatives, kReal, "N H W 4");
  check.optional("grad_packed", grad_raster.packed, kReal, "N H W 4");
  check.gradient("grad_positions", grad_positions, mesh.positions);
  if (!grad_positions) return;

  with_real(check.real(), [&]<class Real>() {
    RasterizeBackward<Real> body{.geometry = Geometry<Real>(mesh),
                                 .grid = PixelGrid<Real>(extent),
                                 .triangle_ids = triangle_id.as<int32_t>(),
                                 .grad_raster = RasterReader<Real>(grad_raster),
                                 .grad_derivatives = grad_raster.derivatives.as<Real>(),
                                 .damped = options.damped_gradients};
    on_backend(context, [&](auto& backend) {
      Summation<Real> summation(backend, 12 * extent.count());
      summation.into_copies(grad_positions, body.grad_positions);
      summation.run([&] { for_each_pixel(backend, extent, body); });
    });
  });
}

}  // namespace backlit
