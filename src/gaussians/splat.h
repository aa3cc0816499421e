// A Gaussian on the screen: what projection hands to binning and blending.
#pragma once

#include "core/vec.h"

namespace backlit::gaussians {

/// Tiles are numbered in 16 bits along a side, and splats and their lists' entries in 32.
inline constexpr int64_t kMaxScreenSize = 1 << 18;
inline constexpr int64_t kMaxSplats = 1 << 29;
inline constexpr int64_t kMaxBins = 1 << 21;

/// A splat does not touch the pixels at which it is less opaque than this.
inline constexpr double kMinAlpha = 1.0 / 255;

/// The inverse covariance as its Cholesky factor, and the opacity at the centre. An offset (x, y)
/// is whitened to u = a (x - slope y) and v = c y, and there the opacity falls by exp(-½ (u² +
/// v²)). The usual conic would lose half the digits of a long, thin splat, and its gradient the
/// rest.
template <class Real>
struct Footprint {
  Real a, slope, c, opacity;

  /// How many deviations away the opacity falls to kMinAlpha, squared.
  [[nodiscard]] BACKLIT_HD Real reach_squared() const {
    return 2 * std::log(opacity * Real(1 / kMinAlpha));
  }
};

/// The arrays of N views of P splats. Splat i of view n is row n P + i.
template <class Real>
struct Splats {
  static constexpr int kColumns = 8;
  static constexpr int kColorColumn = 4;
  static constexpr int kColors = 3;

  int64_t views, count;
  const Real* means2d;
  const Real* splats;
  const Real* depths;

  [[nodiscard]] BACKLIT_HD int64_t rows() const { return views * count; }
  [[nodiscard]] BACKLIT_HD Vec2<Real> mean(int64_t row) const { return load_row<2>(means2d, row); }
  [[nodiscard]] BACKLIT_HD Footprint<Real> footprint(int64_t row) const {
    return bit_cast<Footprint<Real>>(load_row<4>(splats, 2 * row));
  }
  [[nodiscard]] BACKLIT_HD Vec4<Real> color_and_depth(int64_t row) const {
    return load_row<4>(splats, 2 * row + 1);
  }
};

}  // namespace backlit::gaussians
