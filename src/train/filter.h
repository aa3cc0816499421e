// SSIM's separable Gaussian window, run over a batch of pictures a tile and a channel at a time.
// What it filters never goes through memory: a pass makes the terms as they are read, and uses
// their sums at once. A pass has
//
//     Terms read(plane, y, x)                 a Vec of numbers to filter
//     Real write(plane, y, x, Terms sums)     one thread makes a pixel's calls, channel by channel
//     accumulate(plane, Real total)           of what `write` returned, for some of the pixels
#pragma once

#include "core/backend.h"
#include "core/vec.h"

namespace backlit::train {

inline constexpr int kTaps = 11;

/// One channel of one picture.
struct Plane {
  int64_t picture, channel;
};

struct Extent {
  int64_t height, width;

  [[nodiscard]] BACKLIT_HD bool holds(int64_t y, int64_t x) const {
    return y >= 0 && y < height && x >= 0 && x < width;
  }
  [[nodiscard]] BACKLIT_HD int64_t index(int64_t picture, int64_t y, int64_t x) const {
    return (picture * height + y) * width + x;
  }
};

/// out(y, x) = Σ taps[i] taps[j] in(y + i - lead, x + j - lead), with zeros outside the input.
template <class Real>
struct Filter {
  int64_t pictures, channels;
  Extent input, output;
  int lead;
  Vec<Real, kTaps> taps;

  /// From pictures [N, H, W, C] to the windows that fit in them. A window has a deviation of 1.5
  /// pixels, and is narrower than `kTaps` only if the pictures are.
  static Filter over(const Shape& shape) {
    const auto side = static_cast<int>(min<int64_t>(min(shape[1], shape[2]), kTaps));
    Vec<Real, kTaps> taps{};
    Real total = 0;
    for (int k = 0; k < side; ++k) {
      const double offset = (k - (side - 1) / 2.0) / 1.5;
      total += taps[k] = static_cast<Real>(exp(-offset * offset / 2));
    }
    const Extent windows{shape[1] - side + 1, shape[2] - side + 1};
    return {shape[0], shape[3], {shape[1], shape[2]}, windows, 0, (1 / total) * taps};
  }

  /// The adjoint, from the windows back to the pixels. The taps are their own mirror image.
  [[nodiscard]] Filter transposed() const {
    return {pictures, channels, output, input, static_cast<int>(input.width - output.width), taps};
  }
};

/// See filter_cpu.h and filter_cuda.cuh.
template <class Real, class Pass>
void run_filter(Cpu& cpu, const Filter<Real>& filter, const Pass& pass);
template <class Real, class Pass>
void run_filter(Cuda& cuda, const Filter<Real>& filter, const Pass& pass);

}  // namespace backlit::train
