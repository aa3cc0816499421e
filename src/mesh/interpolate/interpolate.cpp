#include "mesh/interpolate/interpolate.h"

#include "core/pages.h"
#include "core/summation.h"
#include "mesh/checks.h"

namespace backlit {
namespace {

using namespace mesh;

/// Checks the inputs, and the `images` that the attributes give or the gradients of those. Returns
/// whether any of them has derivatives.
template <class A>
bool check_interpolation(Checks& check, std::span<const Array> attributes, const Raster& raster,
                         const Array& triangles, std::span<const BasicInterpolated<A>> images) {
  check_raster(check, raster, &Raster::barycentrics);
  check_triangles(check, triangles);
  if (attributes.size() > kMaxInterpolatedBuffers || images.size() != attributes.size()) {
    check.fail("there must be at most " + std::to_string(kMaxInterpolatedBuffers) +
               " `attributes` and an output for each, but there are " +
               std::to_string(attributes.size()) + " and " + std::to_string(images.size()));
  }

  bool derivatives = false;
  for (std::size_t b = 0; b < attributes.size(); ++b) {
    Checks buffer = check;  // Each has its own V and C.
    buffer.array("attributes", attributes[b], check.stored(),
                 attributes[b].shape.rank() == 2 ? "V C" : "N|1 V C");
    buffer.at_most("V", INT32_MAX);
    buffer.at_most("C", INT32_MAX);
    buffer.bind("C2", 2 * buffer["C"], "attributes");
    buffer.optional("outputs.values", images[b].values, kReal, "N H W C");
    buffer.optional("outputs.derivatives", images[b].derivatives, kReal, "N H W C2");
    derivatives |= static_cast<bool>(images[b].derivatives);
  }
  if (derivatives) check.array("raster.derivatives", raster.derivatives, kReal, "N H W 4");
  return derivatives;
}

template <class Real>
RasterLookup<Real> make_lookup(const Raster& raster, const Array& triangles, bool derivatives) {
  return {RasterReader<Real>(raster), derivatives ? raster.derivatives.as<Real>() : nullptr,
          Triangles(triangles)};
}

}  // namespace

void interpolate(const Context& context, std::span<const Array> attributes, const Raster& raster,
                 const Array& triangles, std::span<const MutableInterpolated> outputs) {
  Checks check("interpolate", context);
  const bool derivatives = check_interpolation(check, attributes, raster, triangles, outputs);
  const Extent extent = checked_extent(check);

  with_real(check.real(), [&]<class Real>() {
    Interpolate<Real> body{.look_up = make_lookup<Real>(raster, triangles, derivatives),
                           .buffer_count = static_cast<int>(attributes.size())};
    for (int b = 0; b < body.buffer_count; ++b) {
      body.buffers[b] = {Attributes<Real>(attributes[b]), outputs[b].values.as<Real>(),
                         outputs[b].derivatives.as<Real>()};
      expect_writes(context, {outputs[b].values, outputs[b].derivatives});
    }
    on_backend(context, [&](auto& backend) { for_each_pixel(backend, extent, body); });
  });
}

void interpolate_backward(const Context& context, std::span<const Array> attributes,
                          const Raster& raster, const Array& triangles,
                          std::span<const Interpolated> grad_outputs,
                          std::span<const MutableArray> grad_attributes,
                          const MutableRaster& grad_raster) {
  Checks check("interpolate_backward", context);
  const bool derivatives = check_interpolation(check, attributes, raster, triangles, grad_outputs);
  const Extent extent = checked_extent(check);
  if (grad_attributes.size() > attributes.size()) {
    check.fail("there are more `grad_attributes` than `attributes`");
  }
  for (std::size_t b = 0; b < grad_attributes.size(); ++b) {
    check.gradient("grad_attributes", grad_attributes[b], attributes[b]);
  }
  check.optional("grad_packed", grad_raster.packed, kReal, "N H W 4");
  check.optional("grad_barycentrics", grad_raster.barycentrics, kReal, "N H W 2");
  check.optional("grad_derivatives", grad_raster.derivatives, kReal, "N H W 4");
  expect_writes(context, {grad_raster.packed, grad_raster.barycentrics, grad_raster.derivatives});

  with_real(check.real(), [&]<class Real>() {
    InterpolateBackward<Real> body{.look_up = make_lookup<Real>(raster, triangles, derivatives),
                                   .grad_packed = grad_raster.packed.as<Real>(),
                                   .grad_barycentrics = grad_raster.barycentrics.as<Real>(),
                                   .grad_derivatives = grad_raster.derivatives.as<Real>(),
                                   .buffer_count = static_cast<int>(attributes.size())};
    int64_t channels = 0;
    for (int b = 0; b < body.buffer_count; ++b) {
      body.buffers[b] = {Attributes<Real>(attributes[b]), grad_outputs[b].values.as<Real>(),
                         grad_outputs[b].derivatives.as<Real>()};
      channels = max(channels, attributes[b].shape[-1]);
    }
    on_backend(context, [&](auto& backend) {
      Summation<Real> summation(backend, 3 * channels * extent.count());
      for (std::size_t b = 0; b < grad_attributes.size(); ++b) {
        summation.into_copies(grad_attributes[b], body.buffers[b].grad_attributes);
      }
      summation.run([&] { for_each_pixel(backend, extent, body); });
    });
  });
}

}  // namespace backlit
