// Filtered lookups in a texture, and their adjoint. Channels go in groups of N.
#pragma once

#include "core/storage.h"
#include "mesh/pixels.h"
#include "mesh/texture/addressing.h"

namespace backlit::mesh {

/// Where the gradients of the texels go.
template <class Real>
struct TexelGradients {
  Accumulator<Real> base;
  Accumulator<Real> mips;

  [[nodiscard]] TexelGradients for_this_thread() const {
    return {base.for_this_thread(), mips.for_this_thread()};
  }
};

template <class Reader, int N>
struct Sampler {
  using Real = typename Reader::Real;
  using Color = Vec<Real, N>;

  Addressing<Real> addressing;
  Reader base;
  decltype(Reader::data) mips;
  int groups;
  bool shared;  ///< Whether all images use the one texture.

  /// Writes a pixel of `colors`.
  BACKLIT_HD void sample(const TextureLocation<Real>& location, const Pixel& pixel,
                         Real* colors) const {
    if (location.face < 0) return clear(pixel, colors);
    const int texture = shared ? 0 : pixel.image;
    const Footprint<Real> fine = addressing.footprint(location, texture, location.level);
    const bool blends = location.blend > 0;
    const Footprint<Real> coarse =
        blends ? addressing.footprint(location, texture, location.level + 1) : fine;
    for (int group = 0; group < groups; ++group) {
      Color color = filter(fine, location.level, group);
      if (blends) color += location.blend * (filter(coarse, location.level + 1, group) - color);
      store_row(colors, pixel.index * groups + group, color);
    }
  }

  BACKLIT_HD void clear(const Pixel& pixel, Real* colors) const {
    for (int group = 0; group < groups; ++group) {
      store_row(colors, pixel.index * groups + group, Color{});
    }
  }

  /// Whether any gradient arrives at a pixel.
  [[nodiscard]] BACKLIT_HD bool has_gradient(const Pixel& pixel, const Real* grad_colors) const {
    bool found = false;
    for (int group = 0; group < groups && !found; ++group) {
      found = !is_zero(load_row<N>(grad_colors, pixel.index * groups + group));
    }
    return found;
  }

  struct LocationGradient {
    Vec2<Real> st;
    Real level;
  };

  /// Hands in the gradient of the texels, and returns that of the location if it is `wanted`.
  template <class Lanes>
  BACKLIT_BODY LocationGradient sample_backward(const TextureLocation<Real>& location,
                                                const Pixel& pixel, const Real* grad_colors,
                                                bool active, bool wanted,
                                                const TexelGradients<Real>& grad_texels,
                                                Lanes lanes) const {
    LocationGradient grad{};
    active = active && location.face >= 0;
    for (int step = 0; step < 2 && lanes.any(active); ++step) {
      const int level = location.level + step;
      const Real share = step == 0 ? 1 - location.blend : location.blend;
      Footprint<Real> footprint{};
      if (active) footprint = addressing.footprint(location, shared ? 0 : pixel.image, level);
      const Vec4<Real> weights = footprint.weights();

      const Accumulator<Real> sums = level == 0 ? grad_texels.base : grad_texels.mips;
      const auto peers = lanes.peers(footprint.cell, active && sums);

      // Each texel's product with the arriving gradient is all that the location needs.
      Vec4<Real> products{};
      for (int group = 0; group < groups; ++group) {
        const Color grad_color =
            active ? load_row<N>(grad_colors, pixel.index * groups + group) : Color{};
        if (active && wanted) {
          BACKLIT_UNROLL
          for (int k = 0; k < 4; ++k)
            products[k] += dot(grad_color, texel(footprint, k, level, group));
        }
        Vec4<Color> terms;
        BACKLIT_UNROLL
        for (int k = 0; k < 4; ++k) terms[k] = share * weights[k] * grad_color;
        terms = peers.sum(terms);
        if (!peers.leads()) continue;
        BACKLIT_UNROLL
        for (int k = 0; k < 4; ++k) {
          if (footprint.texels[k] >= 0) sums.add_row(row_of(footprint, k, group), terms[k]);
        }
      }

      active = active && location.blend > 0;
      if (addressing.filter == Filter::Nearest) break;
      grad.st += share * addressing.size(level) * footprint.slope(products);
      if (active) grad.level += (step == 0 ? -1 : 1) * dot(weights, products);
    }
    return grad;
  }

 private:
  [[nodiscard]] BACKLIT_HD int64_t row_of(const Footprint<Real>& footprint, int k,
                                          int group) const {
    return (footprint.first_row + footprint.texels[k]) * groups + group;
  }

  [[nodiscard]] BACKLIT_HD Color texel(const Footprint<Real>& footprint, int k, int level,
                                       int group) const {
    Reader reader = base;
    if (level > 0) reader.data = mips;
    return footprint.texels[k] >= 0 ? reader.template row<N>(row_of(footprint, k, group)) : Color{};
  }

  [[nodiscard]] BACKLIT_HD Color filter(const Footprint<Real>& footprint, int level,
                                        int group) const {
    const Vec4<Real> weights = footprint.weights();
    Color color{};
    BACKLIT_UNROLL
    for (int k = 0; k < 4; ++k) color += weights[k] * texel(footprint, k, level, group);
    return color;
  }
};

}  // namespace backlit::mesh
