// Structural similarity (Wang et al. 2004) from a window's means of four moments of the pictures x
// and y: x, y, x² + y² and xy. The adjoint filters the partial derivatives in those moments.
#pragma once

#include "train/filter.h"

namespace backlit {
class Table;
}

namespace backlit::train {

/// Binds a window's side S, and their number Y x X in pictures of H x W.
void declare_windows(Table& t);

template <class Real>
BACKLIT_HD Vec4<Real> moments(Real x, Real y) {
  return {x, y, x * x + y * y, x * y};
}

/// The gradient of x, from those of the moments x, x² + y² and xy.
template <class Real>
BACKLIT_HD Real moments_backward(Real x, Real y, const Vec3<Real>& grad) {
  return grad.x + 2 * x * grad.y + y * grad.z;
}

/// One window's similarity, and its partial derivatives in the means of the moments.
template <class Real>
struct Similarity {
  Real value;
  Vec4<Real> partials;

  BACKLIT_HD explicit Similarity(const Vec4<Real>& means) {
    constexpr Real kLuminanceFloor = 0.01 * 0.01;
    constexpr Real kContrastFloor = 0.03 * 0.03;
    const auto [mean_x, mean_y, squares, product] = means;
    const Real cross_means = mean_x * mean_y;
    const Real square_means = mean_x * mean_x + mean_y * mean_y;
    const Real per_luminance = 1 / (square_means + kLuminanceFloor);
    const Real per_contrast = 1 / (squares - square_means + kContrastFloor);
    const Real luminance = (2 * cross_means + kLuminanceFloor) * per_luminance;
    const Real structure = (2 * (product - cross_means) + kContrastFloor) * per_contrast;
    value = luminance * structure;

    const Real by_other = 2 * (structure * per_luminance - luminance * per_contrast);
    const Real by_own = 2 * value * (per_contrast - per_luminance);
    partials = {by_own * mean_x + by_other * mean_y, by_own * mean_y + by_other * mean_x,
                -value * per_contrast, 2 * luminance * per_contrast};
  }
};

/// Two batches of pictures [N, H, W, C], and the windows in them.
template <class Real>
struct PicturePair {
  using Terms = Vec4<Real>;

  const Real* image;
  const Real* reference;
  Extent pixels, windows;
  int64_t channels;

  [[nodiscard]] BACKLIT_HD int64_t index(const Extent& in, Plane plane, int64_t y,
                                         int64_t x) const {
    return in.index(plane.picture, y, x) * channels + plane.channel;
  }

  static BACKLIT_HD void accumulate(Plane /*plane*/, Real /*total*/) {}
};

template <class Real>
struct SsimForward : PicturePair<Real> {
  Real* similarity;
  Real* partials;  ///< May be null.

  [[nodiscard]] BACKLIT_HD Vec4<Real> read(Plane plane, int64_t y, int64_t x) const {
    const int64_t i = this->index(this->pixels, plane, y, x);
    return moments(this->image[i], this->reference[i]);
  }

  [[nodiscard]] BACKLIT_HD Real write(Plane plane, int64_t y, int64_t x,
                                      const Vec4<Real>& means) const {
    const int64_t i = this->index(this->windows, plane, y, x);
    const Similarity<Real> window(means);
    similarity[i] = window.value;
    if (partials != nullptr) store_row(partials, i, window.partials);
    return 0;
  }
};

template <class Real>
struct SsimBackward : PicturePair<Real> {
  const Real* partials;
  const Real* grad_similarity;
  Real* grad_image;
  Real* grad_reference;

  [[nodiscard]] BACKLIT_HD Vec4<Real> read(Plane plane, int64_t y, int64_t x) const {
    const int64_t i = this->index(this->windows, plane, y, x);
    return grad_similarity[i] * load_row<4>(partials, i);
  }

  [[nodiscard]] BACKLIT_HD Real write(Plane plane, int64_t y, int64_t x,
                                      const Vec4<Real>& grad) const {
    const int64_t i = this->index(this->pixels, plane, y, x);
    const Real a = this->image[i];
    const Real b = this->reference[i];
    if (grad_image != nullptr) grad_image[i] = moments_backward(a, b, {grad.x, grad.z, grad.w});
    if (grad_reference != nullptr) {
      grad_reference[i] = moments_backward(b, a, {grad.y, grad.z, grad.w});
    }
    return 0;
  }
};

}  // namespace backlit::train
