// The loss of splatting, (1 - λ) L1 + λ (1 - SSIM), in one pass of the filter, and its adjoint in
// another. Gains, the background and the mask are applied as the pixels are read.
#pragma once

#include "core/accumulator.h"
#include "train/ssim.h"

namespace backlit::train {

/// A render and its photo. All but `color` and `target` may be null.
template <class Real>
struct Comparison {
  const Real *color, *opacity, *gains;
  const Real *target, *target_opacity;
  const Real *background, *mask;
  Extent pixels, windows;
  int64_t channels;
  Real pixel_weight, window_weight;  ///< Of one number's L1 and SSIM in the loss.

  [[nodiscard]] BACKLIT_HD Real weight(int64_t pixel) const { return mask ? mask[pixel] : 1; }
  [[nodiscard]] BACKLIT_HD int64_t row(Plane plane) const {
    return plane.picture * channels + plane.channel;
  }

  /// The render's and the photo's values, as they are compared.
  [[nodiscard]] BACKLIT_HD Vec2<Real> values(Plane plane, int64_t pixel) const {
    const int64_t i = pixel * channels + plane.channel;
    Vec2<Real> both{gains ? gains[row(plane)] * color[i] : color[i], target[i]};
    if (background != nullptr) {
      if (opacity != nullptr) both.x += (1 - opacity[pixel]) * background[row(plane)];
      if (target_opacity != nullptr) both.y += (1 - target_opacity[pixel]) * background[row(plane)];
    }
    // What is ignored need not be finite.
    return weight(pixel) != 0 ? weight(pixel) * both : Vec2<Real>{};
  }
};

/// It runs over all pixels, each of which is also the first of a window, if that fits.
template <class Real>
struct PhotometricForward : Comparison<Real> {
  using Terms = Vec4<Real>;

  Real* partials;  ///< [N, C, windows, 3], or null.
  Accumulator<Real> loss;

  [[nodiscard]] BACKLIT_HD Terms read(Plane plane, int64_t y, int64_t x) const {
    const auto [render, photo] = this->values(plane, this->pixels.index(plane.picture, y, x));
    return moments(render, photo);
  }

  [[nodiscard]] BACKLIT_HD Real write(Plane plane, int64_t y, int64_t x, const Terms& means) const {
    const auto [render, photo] = this->values(plane, this->pixels.index(plane.picture, y, x));
    const Real l1 = this->pixel_weight * abs(render - photo);
    if (!this->windows.holds(y, x)) return l1;

    const Similarity<Real> window(means);
    if (partials != nullptr) {
      store_row(partials, this->windows.index(this->row(plane), y, x),
                Vec3<Real>{window.partials.x, window.partials.z, window.partials.w});
    }
    return l1 + this->window_weight * (1 - window.value);
  }

  BACKLIT_HD void accumulate(Plane /*plane*/, Real total) const { loss.add(0, total); }
};

template <class Real>
struct PhotometricBackward : Comparison<Real> {
  using Terms = Vec3<Real>;

  const Real* partials;
  const Real* grad_loss;
  Real* grad_color;
  Real* grad_opacity;
  Accumulator<Real> grad_gains;

  [[nodiscard]] BACKLIT_HD Terms read(Plane plane, int64_t y, int64_t x) const {
    return load_row<3>(partials, this->windows.index(this->row(plane), y, x));
  }

  [[nodiscard]] BACKLIT_HD Real write(Plane plane, int64_t y, int64_t x, const Terms& sums) const {
    const int64_t pixel = this->pixels.index(plane.picture, y, x);
    const int64_t i = pixel * this->channels + plane.channel;
    const auto [render, photo] = this->values(plane, pixel);
    const auto sign = static_cast<Real>(int{render > photo} - int{render < photo});
    const Real grad =
        *grad_loss * this->weight(pixel) *
        (this->pixel_weight * sign - this->window_weight * moments_backward(render, photo, sums));

    if (grad_color != nullptr)
      grad_color[i] = this->gains ? this->gains[this->row(plane)] * grad : grad;
    if (grad_opacity != nullptr) {
      const Real earlier = plane.channel > 0 ? grad_opacity[pixel] : 0;
      grad_opacity[pixel] =
          earlier - (this->background ? this->background[this->row(plane)] * grad : 0);
    }
    return grad_gains && grad != 0 ? this->color[i] * grad : 0;
  }

  BACKLIT_HD void accumulate(Plane plane, Real total) const {
    if (grad_gains) grad_gains.add(this->row(plane), total);
  }
};

}  // namespace backlit::train
