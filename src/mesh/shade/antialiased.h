// Antialiasing for a shader, with no copy of the image. The few edge pixels are corrected in
// place, with the help of a spare image of which only those pixels are ever touched.
#pragma once

#include "mesh/antialias/boundary.h"
#include "mesh/shade/shade.h"

namespace backlit::mesh {

/// Fills the shader's image, and saves the edge pixels' colours for `Blend`.
template <class Shader>
struct ShadePass {
  static constexpr int kRegisters = 56;
  using Usual = ShadePass<typename Shader::Usual>;
  using Real = typename Shader::Real;

  Shader shader;
  Extent extent;
  const uint32_t* edge_mask;
  int64_t channels;
  const Real* colors;
  Real* spare;
  Real* coverage;

  [[nodiscard]] bool is_usual() const { return shader.is_usual(); }

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes /*lanes*/) const {
    if (!pixel.inside) return;
    const bool on_edge = EdgeMask::count(edge_mask, extent, pixel) > 0;
    const bool covered = shader(pixel);
    if (coverage != nullptr) coverage[pixel.index] = covered;
    if (!on_edge) return;
    const int64_t first = pixel.index * channels;
    fill_channels(spare + first, channels, [&](int64_t c) { return colors[first + c]; });
  }
};

/// The adjoint of `Blend`, which leaves the gradient of an edge pixel's colour in the spare image.
/// The shader first works out that colour again, in the same place. So a pixel cannot read its
/// neighbour's, and each accumulates its own term of their difference. `channels` is zero if
/// no gradient arrives for the colours.
template <class Shader>
struct ShadeBlendBackward : BlendAdjoint<Boundaries<typename Shader::Real>> {
  using Real = typename Shader::Real;
  using Base = BlendAdjoint<Boundaries<Real>>;
  using Base::edges, Base::channels, Base::grad_blended, Base::grad_positions;

  Shader shader;
  const Real* grad_coverage;
  Real* spare;

  BACKLIT_BODY void operator()(const Pixel& pixel, uint32_t directions) const {
    if (!pixel.inside) return;
    const int64_t own = pixel.index * channels;
    if (channels > 0 && grad_positions) shader(pixel);

    // By direction: how far this pixel's colour went into the neighbour, or gave way to it.
    Vec4<Real> shares{};
    edges.for_each_pair(pixel, directions, [&](const auto& pair) {
      const Real sign = pair.first.index == pixel.index ? 1 : -1;
      BACKLIT_UNROLL
      for (int d = 0; d < 4; ++d)
        shares[d] = d == pair.direction.index ? sign * pair.share : shares[d];
      if (!grad_positions || !pair.differentiable()) return;

      Real grad_share =
          this->share_gradient(pair, [&](int64_t c) { return sign * spare[own + c]; });
      if (sign > 0 && grad_coverage != nullptr) {
        grad_share +=
            grad_coverage[pair.receiver()] * edges.picture.coverage_step(pair.first, pair.second);
      }
      if (grad_share != 0) edges.share_backward(pair, grad_share, grad_positions);
    });

    fill_channels(spare + own, channels, [&](int64_t c) {
      Real grad = grad_blended[own + c];
      BACKLIT_UNROLL
      for (int d = 0; d < 4; ++d) {
        const int receiver = shares[d] > 0 ? Direction{d}.offset(pixel, edges.picture.extent) : 0;
        grad += shares[d] * grad_blended[own + receiver * channels + c];
      }
      return grad;
    });
  }
};

/// Instantiates a back end's schedules for a shader and its adjoint.
#define BACKLIT_SHADER_PASSES(Backend, Shader, ...)                                             \
  template void for_each_pixel(Backend&, const Extent&, const ShadePass<Shader<__VA_ARGS__>>&); \
  template void for_each_edge_pixel(Backend&, const Extent&, const uint32_t*,                   \
                                    const ShadeBlendBackward<Shader<__VA_ARGS__>>&);            \
  template void for_each_pixel(Backend&, const Extent&, const Shader##Backward<__VA_ARGS__>&)

#define BACKLIT_FOR_EACH_SHADER(Backend)                                  \
  BACKLIT_SHADER_PASSES(Backend, ShadeColors, float);                     \
  BACKLIT_SHADER_PASSES(Backend, ShadeColors, double);                    \
  BACKLIT_SHADER_PASSES(Backend, ShadeTexture, Sampler<float, 1, false>); \
  BACKLIT_SHADER_PASSES(Backend, ShadeTexture, Sampler<float, 2, false>); \
  BACKLIT_SHADER_PASSES(Backend, ShadeTexture, Sampler<float, 3, false>); \
  BACKLIT_SHADER_PASSES(Backend, ShadeTexture, Sampler<float, 4, false>); \
  BACKLIT_SHADER_PASSES(Backend, ShadeTexture, Sampler<double, 1, false>)

}  // namespace backlit::mesh
