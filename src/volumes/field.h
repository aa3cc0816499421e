// What one box holds at a point y inside it: the template, read through the warp and faded.
#pragma once

#include "volumes/voxels.h"

namespace backlit::volumes {

/// The window exp(-scale * sum |y|^exponent) that softens a box's faces.
template <class Real>
struct Fade {
  Real scale, exponent;

  BACKLIT_HD Real operator()(const Vec3<Real>& y) const {
    if (exponent != 8) return decay(dot(y, odd_power(y)));
    const Vec3<Real> fourth = (y * y) * (y * y);
    return decay(dot(fourth, fourth));
  }

  /// The gradient of the window's logarithm.
  [[nodiscard]] BACKLIT_HD Vec3<Real> log_backward(const Vec3<Real>& y, Real grad_log) const {
    const Vec3<Real> power = exponent != 8 ? odd_power(y) : ((y * y) * (y * y)) * ((y * y) * y);
    return (-scale * exponent * grad_log) * power;
  }

 private:
  [[nodiscard]] BACKLIT_HD Real decay(Real sum) const {
#if defined(__CUDA_ARCH__)
    if constexpr (std::is_same_v<Real, float>) return __expf(-scale * sum);
#endif
    return exp(-scale * sum);
  }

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
  Real density;        ///< Faded.
  Real least_density;  ///< Of the nodes around it, unfaded.
};

/// What the rest of the ray makes of a sample.
template <class Real>
struct SampleShare {
  Real weight;  ///< Of its colour in the ray's.
  Real grad_density;
};

/// Terms for the nodes of a stencil, each to be scaled by the node's weight.
template <class Real, int N>
struct Splat {
  Stencil<Real> stencil;
  Vec<Real, N> terms;
};

template <class Real>
struct SampleGradient {
  Splat<Real, 4> to_template;
  Splat<Real, 4> to_warp;  ///< Padded with a zero, since a GPU adds four numbers at once.
  Vec3<Real> grad_y;
};

/// Boxes are numbered through the whole batch.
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
  [[nodiscard]] BACKLIT_HD Stencil<Real> template_stencil(int64_t box, Vec3<Real> y) const {
    if constexpr (kWarped) {
      const Stencil<Real> stencil = warp_grid.template stencil<false>(y);
      y = Grid::blend(stencil, warp_grid.template read<3>(warps, box, stencil));
    }
    return template_grid.template stencil<kWarped>(y);
  }

  [[nodiscard]] BACKLIT_HD Sample<Real> sample(int64_t box, const Vec3<Real>& y) const {
    const Stencil<Real> stencil = template_stencil(box, y);
    const auto corners = template_grid.template read<4>(templates, box, stencil);
    const Vec4<Real> value = Grid::blend(stencil, corners);
    Real least = 0;
    BACKLIT_UNROLL
    for (int c = 0; c < kCorners; ++c) least = min(corners[c].w, least);
    return {{value.x, value.y, value.z}, value.w * fade(y), least};
  }

  /// `share(shade, density)` gives the SampleShare of a sample whose colour has the dot product
  /// `shade` with `grad_color`, the gradient of the ray's colour.
  template <class Share>
  [[nodiscard]] BACKLIT_HD SampleGradient<Real> sample_backward(int64_t box, const Vec3<Real>& y,
                                                                const Vec3<Real>& grad_color,
                                                                bool wants_position,
                                                                Share&& share) const {
    // Only the shade of a node's colour matters, which halves the channels to carry.
    const Stencil<Real> stencil = template_stencil(box, y);
    const auto nodes = template_grid.template read<4>(templates, box, stencil);
    Vec<Vec2<Real>, kCorners> corners;
    BACKLIT_UNROLL
    for (int c = 0; c < kCorners; ++c) {
      corners[c] = {dot(grad_color, {nodes[c].x, nodes[c].y, nodes[c].z}), nodes[c].w};
    }
    const auto [shade, unfaded] = Grid::blend(stencil, corners);
    const Real window = fade(y);
    const SampleShare<Real> own = share(shade, unfaded * window);

    const Vec3<Real> color = own.weight * grad_color;
    const Real grad_unfaded = own.grad_density * window;
    SampleGradient<Real> gradient{{stencil, {color.x, color.y, color.z, grad_unfaded}}, {}, {}};
    if (!wants_position) return gradient;

    gradient.grad_y = template_grid.blend_backward(stencil, corners, {own.weight, grad_unfaded});
    if constexpr (kWarped) {
      const Vec3<Real> grad_z = gradient.grad_y;
      const Stencil<Real> at = warp_grid.template stencil<false>(y);
      gradient.to_warp = {at, {grad_z.x, grad_z.y, grad_z.z, 0}};
      gradient.grad_y =
          warp_grid.blend_backward(at, warp_grid.template read<3>(warps, box, at), grad_z);
    }
    gradient.grad_y += fade.log_backward(y, grad_unfaded * unfaded);
    return gradient;
  }
};

}  // namespace backlit::volumes
