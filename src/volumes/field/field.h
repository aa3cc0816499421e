// What one box holds at a point y inside it: the template, read through the warp and faded.
#pragma once

#include "volumes/field/voxels.h"

namespace backlit::volumes {

/// The window exp(-scale * sum |y|^exponent) that softens a box's faces.
template <class Real>
struct Fade {
  Real scale, exponent;

  BACKLIT_HD Real operator()(const Vec3<Real>& y) const {
    if (exponent != 8) return quick_exp(dot(y, odd_power(y)), -scale);
    const Vec3<Real> fourth = (y * y) * (y * y);
    return quick_exp(dot(fourth, fourth), -scale);
  }

  /// The gradient of the window's logarithm.
  [[nodiscard]] BACKLIT_HD Vec3<Real> log_backward(const Vec3<Real>& y, Real grad_log) const {
    const Vec3<Real> power = exponent != 8 ? odd_power(y) : ((y * y) * (y * y)) * ((y * y) * y);
    return (-scale * exponent * grad_log) * power;
  }

 private:
  /// |y|^(exponent - 1) with the sign of y, and zero at zero.
  [[nodiscard]] BACKLIT_HD Vec3<Real> odd_power(Vec3<Real> y) const {
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      if (y[j] != 0) y[j] = std::copysign(std::exp2((exponent - 1) * log2(abs(y[j]))), y[j]);
    }
    return y;
  }
};

template <class Real>
struct Sample {
  Vec3<Real> color;
  Real density;  ///< Faded.
};

/// What the rest of the ray makes of a sample.
template <class Real>
struct SampleShare {
  Real weight;  ///< Of its colour in the ray's.
  Real grad_density;
};

/// Terms for the nodes of a stencil, each to be scaled by the node's weight.
template <class Real, int N>
struct NodeTerms {
  Stencil<Real> stencil;
  Vec<Real, N> terms;
};

template <class Real>
struct SampleGradient {
  Vec2<Real> grad_contracted;  ///< Of the contracted colour and the unfaded density.
  NodeTerms<Real, 4> to_template;
  NodeTerms<Real, 4> to_warp;  ///< Padded with a zero, since a GPU adds four numbers at once.
  Vec3<Real> grad_y;
};

/// From the gradient of a contracted colour and a density to that of the colour and density.
template <class Real>
BACKLIT_HD Vec4<Real> contract_backward(const Vec3<Real>& grad_color,
                                        const Vec2<Real>& grad_contracted) {
  const Vec3<Real> color = grad_contracted.x * grad_color;
  return {color.x, color.y, color.z, grad_contracted.y};
}

template <class Reader, bool kIsWarped>
struct Field {
  using Real = typename Reader::Real;
  using Grid = VoxelGrid<Real>;
  static constexpr bool kWarped = kIsWarped;

  Reader templates;
  FullReader<Real> warps;
  Grid template_grid, warp_grid;
  Fade<Real> fade;

  /// Where in its template a point looks.
  [[nodiscard]] BACKLIT_HD Stencil<Real> template_stencil(BoxId box, Vec3<Real> y) const {
    if constexpr (kWarped) {
      const Stencil<Real> stencil = warp_stencil(y);
      y = Grid::blend(stencil, warp_grid.template read<3>(warps, box, stencil.node));
    }
    return template_grid.template stencil<kWarped>(y, template_grid.cell_of(y));
  }

  [[nodiscard]] BACKLIT_HD Stencil<Real> warp_stencil(const Vec3<Real>& y) const {
    return warp_grid.template stencil<false>(y, warp_grid.cell_of(y));
  }

  [[nodiscard]] BACKLIT_HD Corners<Real, 4> corners(BoxId box, uint32_t node) const {
    return template_grid.template read<4>(templates, box, node);
  }

  /// The adjoint needs a colour only contracted: as its dot product with the gradient of the ray's.
  [[nodiscard]] BACKLIT_HD Corners<Real, 2> contracted_corners(BoxId box, uint32_t node,
                                                               const Vec3<Real>& grad_color) const {
    const Corners<Real, 4> rgba = corners(box, node);
    Corners<Real, 2> result;
    BACKLIT_UNROLL
    for (int c = 0; c < kCorners; ++c) {
      result[c] = {dot(grad_color, {rgba[c].x, rgba[c].y, rgba[c].z}), rgba[c].w};
    }
    return result;
  }

  [[nodiscard]] BACKLIT_HD Sample<Real> sample(const Vec3<Real>& y, const Stencil<Real>& stencil,
                                               const Corners<Real, 4>& corners) const {
    const Vec4<Real> value = Grid::blend(stencil, corners);
    return {{value.x, value.y, value.z}, value.w * fade(y)};
  }

  /// `share(contracted, density)` gives the SampleShare.
  template <class Share>
  [[nodiscard]] BACKLIT_HD SampleGradient<Real> sample_backward(
      BoxId box, const Vec3<Real>& y, const Stencil<Real>& stencil, const Corners<Real, 2>& corners,
      const Vec3<Real>& grad_color, bool wants_position, Share&& share) const {
    const auto [contracted, unfaded] = Grid::blend(stencil, corners);
    const Real window = fade(y);
    const SampleShare<Real> own = share(contracted, unfaded * window);

    const Vec2<Real> grad_contracted{own.weight, own.grad_density * window};
    SampleGradient<Real> gradient{grad_contracted,
                                  {stencil, contract_backward(grad_color, grad_contracted)}};
    if (!wants_position) return gradient;

    gradient.grad_y = template_grid.blend_backward(stencil, corners, grad_contracted);
    if constexpr (kWarped) {
      const Vec3<Real> grad_z = gradient.grad_y;
      const Stencil<Real> at = warp_stencil(y);
      gradient.to_warp = {at, {grad_z.x, grad_z.y, grad_z.z, 0}};
      gradient.grad_y =
          warp_grid.blend_backward(at, warp_grid.template read<3>(warps, box, at.node), grad_z);
    }
    gradient.grad_y += fade.log_backward(y, grad_contracted.y * unfaded);
    return gradient;
  }
};

}  // namespace backlit::volumes
