// From triangle ids straight to colours. The barycentrics, the coordinates and their derivatives
// are those of the separate operators, but live in registers, and the adjoint works them out again.
#pragma once

#include "mesh/antialias/edge_mask.h"
#include "mesh/interpolate/interpolate.h"
#include "mesh/rasterize/rasterize.h"
#include "mesh/texture/texture.h"

namespace backlit::mesh {

template <class Real>
struct MeshLookup {
  Geometry<Real> geometry;
  PixelGrid<Real> grid;
  const int32_t* triangle_ids;
  Triangles attribute_triangles;

  BACKLIT_HD Shown<Real> operator()(const Pixel& pixel) const {
    const int triangle = pixel.inside ? triangle_ids[pixel.index] : -1;
    const Corners<int> vertices = geometry.triangles[triangle];
    if (!geometry.vertices.has(vertices)) return {};
    const Surface<Real> surface =
        TriangleAtPixel<Real>(geometry.corners(pixel.image, vertices), grid, pixel).surface();
    return {triangle, attribute_triangles[triangle], {surface.barycentrics, surface.derivatives}};
  }

  template <class Lanes>
  BACKLIT_BODY void backward(const Pixel& pixel, int triangle, const Weights<Real>& grad,
                             const Accumulator<Real>& grad_positions, Lanes lanes) const {
    if (!grad_positions) return;
    move_corners(geometry, grid, pixel, triangle, {grad.value, 0, grad.derivatives}, false,
                 grad_positions, lanes);
  }
};

/// The gradient of the colours before they were antialiased; see antialiased.h.
template <class Real>
struct UnblendedGradient {
  Extent extent;
  const uint32_t* edge_mask;
  const Real* at_edges;
  const Real* elsewhere;

  /// The image that holds it for this pixel.
  [[nodiscard]] BACKLIT_HD const Real* image(const Pixel& pixel) const {
    return pixel.inside && EdgeMask::count(edge_mask, extent, pixel) > 0 ? at_edges : elsewhere;
  }
};

/// A copy of the coordinates in which the compiler can see what is known of them.
template <class Sampler, class Real>
BACKLIT_HD Attributes<Real> coordinates_for(Attributes<Real> uv) {
  uv.groups = 1;
  if (Sampler::kIsUsual) uv.dtype = Dtype::Float32;
  return uv;
}

/// What the pixel asks of the texture, given the vertices' coordinates.
template <class Real>
BACKLIT_HD TextureQuery<Real> query_of(const Attributes<Real>& uv, const Pixel& pixel,
                                       const Shown<Real>& shown) {
  if (!uv.vertices.has(shown.vertices)) return {};
  const Varying<Real, 2> at =
      blend(uv.template corners<2>(uv.rows(pixel.image, shown.vertices, 0)), shown.weights);
  return flat_query(at.value, at.derivatives);
}

template <class R>
struct ShadeColors {
  using Real = R;
  using Usual = ShadeColors;

  MeshLookup<Real> look_up;
  Buffer<Real> colors;

  /// Returns whether the pixel is covered.
  BACKLIT_BODY bool operator()(const Pixel& pixel) const {
    const Shown<Real> shown = look_up(pixel);
    colors.write(pixel, shown);
    return shown.triangle >= 0;
  }
};

template <class Real>
struct ShadeColorsBackward {
  static constexpr int kRegisters = 72;

  MeshLookup<Real> look_up;
  BufferBackward<Real> colors;
  UnblendedGradient<Real> grad_unblended;
  Accumulator<Real> grad_positions;

  void use_private_sums() {
    colors.grad_attributes = colors.grad_attributes.for_this_thread();
    grad_positions = grad_positions.for_this_thread();
  }

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes lanes) const {
    const Shown<Real> shown = look_up(pixel);
    if (!lanes.any(shown.triangle >= 0)) return;
    Weights<Real> grad_weights{};
    BufferBackward<Real> buffer = colors;
    buffer.grad_values = grad_unblended.image(pixel);
    buffer.write_backward(pixel, shown, lanes, grad_weights);
    look_up.backward(pixel, shown.triangle, grad_weights, grad_positions, lanes);
  }
};

template <class Sampler>
struct ShadeTexture {
  using Usual = ShadeTexture<typename Sampler::Usual>;
  using Real = typename Sampler::Real;

  MeshLookup<Real> look_up;
  Attributes<Real> uv;
  Sampler sampler;
  Real* colors;

  [[nodiscard]] BACKLIT_HD bool is_usual() const {
    return uv.dtype == Dtype::Float32 && sampler.is_usual();
  }

  /// Returns whether the pixel is covered.
  BACKLIT_BODY bool operator()(const Pixel& pixel) const {
    const Shown<Real> shown = look_up(pixel);
    if (shown.triangle < 0) {
      sampler.clear(pixel, colors);
      return false;
    }
    const TextureQuery<Real> query = query_of(coordinates_for<Sampler>(uv), pixel, shown);
    sampler.sample(sampler.addressing.locate(query), pixel, colors);
    return true;
  }
};

template <class Sampler>
struct ShadeTextureBackward {
  static constexpr int kRegisters = 72;
  using Usual = ShadeTextureBackward<typename Sampler::Usual>;
  using Real = typename Sampler::Real;

  MeshLookup<Real> look_up;
  BufferBackward<Real> uv;
  Sampler sampler;
  UnblendedGradient<Real> grad_unblended;
  TexelGradients<Real> grad_texels;
  Accumulator<Real> grad_positions;

  [[nodiscard]] BACKLIT_HD bool is_usual() const {
    return uv.attributes.dtype == Dtype::Float32 && uv.grad_attributes.is_atomic() &&
           sampler.is_usual() && grad_texels.is_usual() && grad_positions.is_atomic();
  }

  void use_private_sums() {
    uv.grad_attributes = uv.grad_attributes.for_this_thread();
    grad_texels = grad_texels.for_this_thread();
    grad_positions = grad_positions.for_this_thread();
  }

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes lanes) const {
    const Shown<Real> shown = look_up(pixel);
    const Real* const grad_colors = grad_unblended.image(pixel);
    const bool active = shown.triangle >= 0 && sampler.has_gradient(pixel, grad_colors);
    if (!lanes.any(active)) return;
    BufferBackward<Real> own_uv = uv;
    Accumulator<Real> own_positions = grad_positions;
    own_uv.attributes = coordinates_for<Sampler>(uv.attributes);
    if (Sampler::kIsUsual) own_uv.grad_attributes.mode = own_positions.mode = SumMode::Atomic;
    const TextureQuery<Real> query = query_of(own_uv.attributes, pixel, shown);
    const TextureLocation<Real> location = sampler.addressing.locate(query);

    if (grad_positions || uv.grad_attributes) {
      const TextureQuery<Real> grad =
          active ? sampler.query_backward(query, location, pixel, grad_colors)
                 : TextureQuery<Real>{};
      const Varying<Real, 2> grad_uv{{grad.coordinates.x, grad.coordinates.y},
                                     flat_derivatives(grad)};
      Weights<Real> grad_weights{};
      own_uv.group_backward(pixel, shown, 0, grad_uv, lanes, grad_weights);
      look_up.backward(pixel, shown.triangle, grad_weights, own_positions, lanes);
    }
    if (grad_texels.wanted())
      sampler.texels_backward(location, pixel, grad_colors, active, grad_texels, lanes);
  }
};

}  // namespace backlit::mesh
