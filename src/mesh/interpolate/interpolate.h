// Vertex attributes at pixels, with their pixel derivatives. With (u, v) the barycentrics,
//
//     value = u A0 + v A1 + (1 - u - v) A2        dvalue/dX = du/dX (A0 - A2) + dv/dX (A1 - A2).
//
// A pixel with no triangle, or whose triangle has a bad index, gives zeros and takes no gradient.
#pragma once

#include "mesh/geometry.h"
#include "mesh/raster.h"
#include "mesh/stored.h"

namespace backlit::mesh {

/// N channels at a pixel, or the gradient of those.
template <class Real, int N>
struct Varying {
  Vec<Real, N> value;
  Vec<Real, 2 * N> derivatives;
};

/// (u, v) and their derivatives.
template <class Real>
using Weights = Varying<Real, 2>;

template <class Real, int N>
BACKLIT_HD Varying<Real, N> blend(const Corners<Vec<Real, N>>& corners, const Weights<Real>& at) {
  const auto [u, v] = at.value;
  Varying<Real, N> result;
  result.value = u * corners.x + v * corners.y + (1 - u - v) * corners.z;
  BACKLIT_UNROLL
  for (int c = 0; c < N; ++c) {
    const Real per_u = corners.x[c] - corners.z[c];
    const Real per_v = corners.y[c] - corners.z[c];
    result.derivatives[2 * c] = at.derivatives.x * per_u + at.derivatives.z * per_v;
    result.derivatives[2 * c + 1] = at.derivatives.y * per_u + at.derivatives.w * per_v;
  }
  return result;
}

/// Adds to the gradient of the weights.
template <class Real, int N>
BACKLIT_HD void blend_backward(const Corners<Vec<Real, N>>& corners, const Varying<Real, N>& grad,
                               Weights<Real>& grad_weights) {
  BACKLIT_UNROLL
  for (int c = 0; c < N; ++c) {
    const Real per_u = corners.x[c] - corners.z[c];
    const Real per_v = corners.y[c] - corners.z[c];
    const Real grad_dx = grad.derivatives[2 * c];
    const Real grad_dy = grad.derivatives[2 * c + 1];
    grad_weights.value += grad.value[c] * Vec2<Real>{per_u, per_v};
    grad_weights.derivatives +=
        {grad_dx * per_u, grad_dy * per_u, grad_dx * per_v, grad_dy * per_v};
  }
}

/// The gradient of the corners.
template <class Real, int N>
BACKLIT_HD Corners<Vec<Real, N>> blend_backward(const Weights<Real>& at,
                                                const Varying<Real, N>& grad) {
  const auto [u, v] = at.value;
  Corners<Vec<Real, N>> grad_corners;
  BACKLIT_UNROLL
  for (int c = 0; c < N; ++c) {
    const Real grad_dx = grad.derivatives[2 * c];
    const Real grad_dy = grad.derivatives[2 * c + 1];
    const Real grad_per_u = grad_dx * at.derivatives.x + grad_dy * at.derivatives.y;
    const Real grad_per_v = grad_dx * at.derivatives.z + grad_dy * at.derivatives.w;
    grad_corners.x[c] = u * grad.value[c] + grad_per_u;
    grad_corners.y[c] = v * grad.value[c] + grad_per_v;
    grad_corners.z[c] = (1 - u - v) * grad.value[c] - grad_per_u - grad_per_v;
  }
  return grad_corners;
}

/// An array of vertex attributes, read a group of channels at a time.
template <class Real>
struct Attributes {
  Attributes() = default;
  explicit Attributes(const Array& array)
      : data(array.data),
        dtype(array.dtype),
        vertices(array.shape),
        width(group_width<Real>(static_cast<int>(array.shape[-1]))),
        groups(static_cast<int>(array.shape[-1]) / width) {}

  [[nodiscard]] BACKLIT_HD Corners<int64_t> rows(int image, const Corners<int>& of,
                                                 int group) const {
    return groups * vertices.rows(image, of) + Corners<int64_t>{group, group, group};
  }

  template <int N>
  [[nodiscard]] BACKLIT_HD Corners<Vec<Real, N>> corners(const Corners<int64_t>& rows) const {
    return read_stored<Real>(data, dtype, [&](const auto& reader) {
      return Corners<Vec<Real, N>>{reader.template row<N>(rows.x), reader.template row<N>(rows.y),
                                   reader.template row<N>(rows.z)};
    });
  }

  /// Calls `body(width)` with the width of the groups as a constant.
  template <class Body>
  BACKLIT_BODY void with_width(const Body& body) const {
    if constexpr (sizeof(Real) == 4) {
      if (width == 4) return body(std::integral_constant<int, 4>{});
      if (width == 3) return body(std::integral_constant<int, 3>{});
      if (width == 2) return body(std::integral_constant<int, 2>{});
    }
    body(std::integral_constant<int, 1>{});
  }

  const void* data = nullptr;
  Dtype dtype = Dtype::None;
  VertexRows vertices;
  int width = 1;
  int groups = 0;
};

/// What a pixel shows. It is looked up once for all of a call's buffers.
template <class Real>
struct Shown {
  int triangle = -1;
  Corners<int> vertices{-1, -1, -1};
  Weights<Real> weights{};
};

template <class Real>
struct RasterLookup {
  RasterReader<Real> raster;
  const Real* derivatives;
  Triangles triangles;

  BACKLIT_HD Shown<Real> operator()(const Pixel& pixel) const {
    if (!pixel.inside) return {};
    const auto [triangle, barycentrics] = raster.point(pixel.index);
    Shown<Real> shown{triangle, triangles[triangle], {barycentrics, {}}};
    if (derivatives != nullptr && triangle >= 0) {
      shown.weights.derivatives = load_row<4>(derivatives, pixel.index);
    }
    return shown;
  }
};

/// Attributes, and the images to blend them into.
template <class Real>
struct Buffer {
  Attributes<Real> attributes;
  Real* values;
  Real* derivatives;

  BACKLIT_HD void drop_derivatives() { derivatives = nullptr; }

  BACKLIT_BODY void write(const Pixel& pixel, const Shown<Real>& shown) const {
    attributes.with_width([&](auto width) { write_groups<decltype(width)::value>(pixel, shown); });
  }

  template <int N>
  BACKLIT_BODY void write_groups(const Pixel& pixel, const Shown<Real>& shown) const {
    const bool covered = attributes.vertices.has(shown.vertices);
    BACKLIT_DO_NOT_UNROLL
    for (int group = 0; group < attributes.groups; ++group) {
      Varying<Real, N> result{};
      if (covered) {
        const Corners<int64_t> rows = attributes.rows(pixel.image, shown.vertices, group);
        result = blend(attributes.template corners<N>(rows), shown.weights);
      }
      const int64_t row = pixel.index * attributes.groups + group;
      if (values != nullptr) store_row(values, row, result.value);
      if (derivatives != nullptr) store_row(derivatives, row, result.derivatives);
    }
  }
};

template <class Real>
struct BufferBackward {
  Attributes<Real> attributes;
  const Real* grad_values;
  const Real* grad_derivatives;
  Accumulator<Real> grad_attributes;

  BACKLIT_HD void drop_derivatives() { grad_derivatives = nullptr; }

  /// Hands in the gradient of the attributes, and adds to that of the weights.
  template <class Lanes>
  BACKLIT_BODY void write_backward(const Pixel& pixel, const Shown<Real>& shown, Lanes lanes,
                                   Weights<Real>& grad_weights) const {
    attributes.with_width([&](auto width) {
      write_groups_backward<decltype(width)::value>(pixel, shown, lanes, grad_weights);
    });
  }

  template <int N, class Lanes>
  BACKLIT_BODY void write_groups_backward(const Pixel& pixel, const Shown<Real>& shown, Lanes lanes,
                                          Weights<Real>& grad_weights) const {
    BACKLIT_DO_NOT_UNROLL
    for (int group = 0; group < attributes.groups; ++group) {
      const int64_t row = pixel.index * attributes.groups + group;
      Varying<Real, N> grad{};
      if (shown.triangle >= 0) {
        if (grad_values != nullptr) grad.value = load_row<N>(grad_values, row);
        if (grad_derivatives != nullptr) grad.derivatives = load_row<2 * N>(grad_derivatives, row);
      }
      group_backward(pixel, shown, group, grad, lanes, grad_weights);
    }
  }

  template <int N, class Lanes>
  BACKLIT_BODY void group_backward(const Pixel& pixel, const Shown<Real>& shown, int group,
                                   const Varying<Real, N>& grad, Lanes lanes,
                                   Weights<Real>& grad_weights) const {
    const bool active = attributes.vertices.has(shown.vertices) &&
                        !(is_zero(grad.value) && is_zero(grad.derivatives));
    const Corners<int64_t> rows = attributes.rows(pixel.image, shown.vertices, group);
    if (active) blend_backward(attributes.template corners<N>(rows), grad, grad_weights);
    if (grad_attributes) {
      add_to_corners(grad_attributes, lanes, shown.triangle, active, rows,
                     blend_backward(shown.weights, grad));
    }
  }
};

template <class Real>
struct Interpolate {
  static constexpr int kRegisters = 40;
  static constexpr bool kRunsBackwards = true;

  RasterLookup<Real> look_up;
  int buffer_count;
  Buffer<Real> buffers[kMaxInterpolatedBuffers];

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes /*lanes*/) const {
    if (!pixel.inside) return;
    const Shown<Real> shown = look_up(pixel);
    for (int b = 0; b < buffer_count; ++b) buffers[b].write(pixel, shown);
  }
};

template <class Real>
struct InterpolateBackward {
  static constexpr int kRegisters = 64;
  static constexpr bool kRunsBackwards = true;

  RasterLookup<Real> look_up;
  Real* grad_packed;
  Real* grad_barycentrics;
  Real* grad_derivatives;
  int buffer_count;
  BufferBackward<Real> buffers[kMaxInterpolatedBuffers];

  void use_private_sums() {
    for (auto& buffer : buffers) buffer.grad_attributes = buffer.grad_attributes.for_this_thread();
  }

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes lanes) const {
    const Shown<Real> shown = look_up(pixel);
    Weights<Real> grad_weights{};
    if (lanes.any(shown.triangle >= 0)) {
      for (int b = 0; b < buffer_count; ++b)
        buffers[b].write_backward(pixel, shown, lanes, grad_weights);
    }
    if (pixel.inside) store(pixel, grad_weights);
  }

  BACKLIT_HD void store(const Pixel& pixel, const Weights<Real>& grad_weights) const {
    if (buffers[0].grad_attributes.measuring()) return;

    const auto [grad_u, grad_v] = grad_weights.value;
    if (grad_packed != nullptr)
      store_row(grad_packed, pixel.index, Vec4<Real>{grad_u, grad_v, 0, 0});
    if (grad_barycentrics != nullptr) store_row(grad_barycentrics, pixel.index, grad_weights.value);
    if (grad_derivatives != nullptr)
      store_row(grad_derivatives, pixel.index, grad_weights.derivatives);
  }
};

}  // namespace backlit::mesh
