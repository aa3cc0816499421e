#include "mesh/interpolate/interpolate.h"

#include <algorithm>

#include "core/operator.h"
#include "core/pages.h"
#include "core/summation.h"
#include "mesh/tables.h"
#include "mesh/tangents/tangents.h"

namespace backlit {
namespace {

using namespace mesh;

template <class T>
using PerBuffer = std::array<T, kMaxInterpolatedBuffers>;

struct Interpolation {
  static constexpr auto kName = "interpolate";
  PerBuffer<Array> attributes;
  Raster raster;
  Array triangles;
  PerBuffer<MutableInterpolated> outputs;
  PerBuffer<Interpolated> grad_outputs;
  PerBuffer<MutableArray> grad_attributes;
  MutableRaster grad_raster;

  void declare(Table& t) const {
    t.input("raster", raster.packed, kReal, "N H W 4").optional().gradient(grad_raster.packed);
    t.input("raster.triangle_id", raster.triangle_id, Dtype::Int32, "N H W")
        .required_without("raster");
    t.input("raster.barycentrics", raster.barycentrics, kReal, "N H W 2")
        .required_without("raster")
        .gradient(grad_raster.barycentrics);
    t.input("raster.derivatives", raster.derivatives, kReal, "N H W 4")
        .optional()
        .gradient(grad_raster.derivatives);
    declare_triangles(t, triangles);
    declare_extent(t);

    for (int b = 0; b < kMaxInterpolatedBuffers; ++b) {
      const auto nth = [b](std::string text) {
        std::ranges::replace(text, '#', static_cast<char>('0' + b));
        return text;
      };
      t.input(nth("attributes.#"), attributes[b], kStored, nth("N|1 V.# C.# or V.# C.#"))
          .optional()
          .gradient(grad_attributes[b]);
      t.limit(nth("V.#"), INT32_MAX);
      t.limit(nth("C.#"), INT32_MAX);
      t.size(nth("C2.#"), 2 * t[nth("C.#")]);
      t.output(nth("values.#"), outputs[b].values, kReal, nth("N H W C.#"))
          .optional()
          .gradient(grad_outputs[b].values);
      t.output(nth("slopes.#"), outputs[b].derivatives, kReal, nth("N H W C2.#"))
          .optional()
          .gradient(grad_outputs[b].derivatives);
    }
  }

  void forward(const Context& context, const Checks& check) const {
    const Extent extent = extent_of(check);
    with_real(check.real(), [&]<class Real>() {
      Interpolate<Real> body{.look_up = look_up<Real>(check, outputs),
                             .buffer_count = buffer_count()};
      for (int b = 0; b < body.buffer_count; ++b) {
        body.buffers[b] = {Attributes<Real>(attributes[b]), outputs[b].values.as<Real>(),
                           outputs[b].derivatives.as<Real>()};
        expect_writes(context, {outputs[b].values, outputs[b].derivatives});
      }
      on_backend(context, [&](auto& backend) { for_each_pixel(backend, extent, body); });
    });
  }

  void backward(const Context& context, const Checks& check) const {
    const Extent extent = extent_of(check);
    expect_writes(context, {grad_raster.packed, grad_raster.barycentrics, grad_raster.derivatives});

    with_real(check.real(), [&]<class Real>() {
      InterpolateBackward<Real> body{.look_up = look_up<Real>(check, grad_outputs),
                                     .grad_packed = grad_raster.packed.as<Real>(),
                                     .grad_barycentrics = grad_raster.barycentrics.as<Real>(),
                                     .grad_derivatives = grad_raster.derivatives.as<Real>(),
                                     .buffer_count = buffer_count()};
      int64_t channels = 0;
      for (int b = 0; b < body.buffer_count; ++b) {
        body.buffers[b] = {Attributes<Real>(attributes[b]), grad_outputs[b].values.as<Real>(),
                           grad_outputs[b].derivatives.as<Real>()};
        channels = max(channels, attributes[b].shape[-1]);
      }
      on_backend(context, [&](auto& backend) {
        Summation<Real> summation(backend, 3 * channels * extent.count());
        for (int b = 0; b < body.buffer_count; ++b) {
          summation.into_copies(grad_attributes[b], body.buffers[b].grad_attributes);
        }
        summation.run([&] { for_each_pixel(backend, extent, body); });
      });
    });
  }

  void tangent(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const RasterLookup<Real> lookup = look_up<Real>(check, grad_outputs);
      const RasterReader<Real> change(
          {.barycentrics = grad_raster.barycentrics, .packed = grad_raster.packed});
      on_backend(context, [&](auto& backend) {
        for (int b = 0; b < buffer_count(); ++b) {
          for_each_pixel(
              backend, extent_of(check),
              InterpolateTangent<Real>{lookup,
                                       change,
                                       grad_raster.derivatives.as<Real>(),
                                       {attributes[b], grad_attributes[b]},
                                       output_tangent<Real>(grad_outputs[b].values),
                                       output_tangent<Real>(grad_outputs[b].derivatives)});
        }
      });
    });
  }

  [[nodiscard]] int buffer_count() const {
    return static_cast<int>(std::ranges::find(attributes, Dtype::None, &Array::dtype) -
                            attributes.begin());
  }

  /// The raster's derivatives are read only if one of the `images` has derivatives.
  template <class Real, class Images>
  [[nodiscard]] RasterLookup<Real> look_up(const Checks& check, const Images& images) const {
    const bool derivatives =
        std::ranges::any_of(images, [](const auto& image) { return bool{image.derivatives}; });
    if (derivatives && !raster.derivatives) {
      check.fail("`raster.derivatives` is required, with shape [N, H, W, 4]");
    }
    return {RasterReader<Real>(raster), derivatives ? raster.derivatives.as<Real>() : nullptr,
            Triangles(triangles)};
  }
};

const Registration<Interpolation> kRegistration;

/// The entries of a caller's list, of which there must be one for each of the `attributes`.
template <class T>
PerBuffer<T> per_buffer(std::span<const Array> attributes, std::span<const T> list) {
  if (attributes.size() > kMaxInterpolatedBuffers || list.size() != attributes.size() ||
      std::ranges::count(attributes, Dtype::None, &Array::dtype) > 0) {
    throw ArgumentError("interpolate: there must be at most " +
                        std::to_string(kMaxInterpolatedBuffers) +
                        " `attributes`, all given, and an output for each, but there are " +
                        std::to_string(attributes.size()) + " and " + std::to_string(list.size()));
  }
  PerBuffer<T> entries;
  std::ranges::copy(list, entries.begin());
  return entries;
}

}  // namespace

void interpolate(const Context& context, std::span<const Array> attributes, const Raster& raster,
                 const Array& triangles, std::span<const MutableInterpolated> outputs) {
  run_forward(context, Interpolation{per_buffer(attributes, attributes), raster, triangles,
                                     per_buffer(attributes, outputs)});
}

void interpolate_backward(const Context& context, std::span<const Array> attributes,
                          const Raster& raster, const Array& triangles,
                          std::span<const Interpolated> grad_outputs,
                          std::span<const MutableArray> grad_attributes,
                          const MutableRaster& grad_raster) {
  const std::size_t wanted = min(grad_attributes.size(), attributes.size());
  run_backward(context, Interpolation{per_buffer(attributes, attributes),
                                      raster,
                                      triangles,
                                      {},
                                      per_buffer(attributes, grad_outputs),
                                      per_buffer(attributes.first(wanted), grad_attributes),
                                      grad_raster});
}

}  // namespace backlit
