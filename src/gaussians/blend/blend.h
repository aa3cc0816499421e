// What a pass of blending reads and writes. Up to three colours and the depth travel with the
// splats, and take one pass. Any number of features take a pass for each kWide, whose gradients add
// up.
#pragma once

#include "backlit/gaussians.h"
#include "core/accumulator.h"
#include "gaussians/bin/bins.h"
#include "gaussians/blend/splat_in_tile.h"

namespace backlit::gaussians {

// The channels of a pass.
inline constexpr int kColorOnly = 3;
inline constexpr int kColorAndDepth = 4;
inline constexpr int kWide = 8;

template <class Real>
struct BlendPass {
  Splats<Real> splats;
  Bins bins;
  BlendArrays<const Real*> extras;
  int feature_rank;  ///< 0 without features, and 3 if each view has its own.
  Real max_alpha;

  int channels;       ///< Of the colour image.
  int first, count;   ///< Those of this pass.
  bool with_depth;    ///< Whether it has the depth, too.
  bool with_opacity;  ///< True of one pass.

  [[nodiscard]] bool has_features() const { return feature_rank > 0 && channels > 0; }

  /// The pass's C, for a schedule to dispatch on.
  [[nodiscard]] int width() const {
    if (has_features() && count > 0) return kWide;
    return with_depth || extras.max_depth != nullptr ? kColorAndDepth : kColorOnly;
  }

  [[nodiscard]] BACKLIT_HD int64_t feature_row(int64_t view, uint32_t row) const {
    return feature_rank == 3 ? row : row - view * splats.count;
  }

  /// What a splat blends.
  template <int C>
  [[nodiscard]] BACKLIT_HD Vec<Real, C> value(int64_t view, uint32_t row) const {
    if constexpr (C == kWide) {
      return channels_of<C>(extras.features, feature_row(view, row));
    } else {
      const Vec4<Real> all = splats.color_and_depth(row);
      if constexpr (C == kColorAndDepth) return all;
      else return {all.x, all.y, all.z};
    }
  }

  /// The pass's part of a row of all the channels. The rest, and all of no array, is zero.
  template <int C>
  [[nodiscard]] BACKLIT_HD Vec<Real, C> channels_of(const Real* array, int64_t row) const {
    Vec<Real, C> part{};
    BACKLIT_UNROLL
    for (int k = 0; k < C; ++k) {
      if (array != nullptr && k < count) part[k] = array[row * channels + first + k];
    }
    return part;
  }

  /// The number of pixel (x, y) of a tile, or -1 outside the picture.
  [[nodiscard]] BACKLIT_HD int64_t pixel(const Tile& tile, int x, int y) const {
    const int64_t column = tile.place.left + x;
    const int64_t row = tile.place.top + y;
    if (column >= bins.screen.x || row >= bins.screen.y) return -1;
    return (tile.place.view * bins.screen.y + row) * bins.screen.x + column;
  }
};

template <class Real>
struct Blend : BlendPass<Real> {
  SplatImages<Real*> images;
  Real* transmittance;  ///< With `ends`, only for an adjoint.
  uint32_t* ends;

  template <int C>
  [[nodiscard]] BACKLIT_HD Pixel<Real, C> start(const Tile& tile, int64_t pixel) const {
    return {{}, 1, pixel < 0 ? 0 : tile.bin.end};
  }

  [[nodiscard]] BACKLIT_HD Real max_depth(int64_t pixel) const {
    return pixel >= 0 && this->extras.max_depth ? this->extras.max_depth[pixel] : kInfinity<Real>;
  }

  /// A splat's z, if anything is compared with it.
  [[nodiscard]] BACKLIT_HD Real depth(uint32_t row) const {
    return this->extras.max_depth != nullptr ? this->splats.depths[row] : 0;
  }

  template <int C>
  BACKLIT_HD void finish(const Tile& tile, int64_t pixel, const Pixel<Real, C>& state) const {
    if (pixel < 0) return;
    const auto background = this->template channels_of<C>(this->extras.background, tile.place.view);
    BACKLIT_UNROLL
    for (int k = 0; k < C; ++k) {
      if (k >= this->count) continue;
      images.color[pixel * this->channels + this->first + k] =
          state.color[k] + state.transmittance * background[k];
    }
    if constexpr (C == kColorAndDepth) {
      if (this->with_depth) images.depth[pixel] = state.color.w;
    }
    if (!this->with_opacity) return;
    images.opacity[pixel] = 1 - state.transmittance;
    if (transmittance == nullptr) return;
    transmittance[pixel] = state.transmittance;
    ends[pixel] = state.end;
  }
};

/// Where one column of SplatSums goes, for each row of splats.
template <class Real>
struct Destination {
  Accumulator<Real> sums;
  int stride;

  BACKLIT_HD void add(uint32_t row, Real term) const {
    if (sums && term != 0) sums.add(int64_t{row} * stride, term);
  }
};

template <class Real>
struct BlendBackward : BlendPass<Real> {
  const Real* transmittance;
  const uint32_t* ends;
  SplatImages<const Real*> arriving;
  Accumulator<Real> grad_means2d, grad_splats, grad_features, grad_background, grad_absolute;

  void use_private_sums() {
    for (auto* sums :
         {&grad_means2d, &grad_splats, &grad_features, &grad_background, &grad_absolute}) {
      *sums = sums->for_this_thread();
    }
  }

  /// The gradient of the pass's channels at a pixel.
  template <int C>
  [[nodiscard]] BACKLIT_HD Vec<Real, C> grad_pixel(int64_t pixel) const {
    if (pixel < 0) return {};
    Vec<Real, C> grad = this->template channels_of<C>(arriving.color, pixel);
    if constexpr (C == kColorAndDepth) grad.w = this->with_depth ? arriving.depth[pixel] : 0;
    return grad;
  }

  /// Absolute values do not add up over passes. So beside features they have a pass of their own,
  /// which finds the shades of all channels at once, slowly, and sums nothing else.
  template <int C, bool kAbsolute>
  static constexpr bool kShadesAll = C == kWide && kAbsolute;

  [[nodiscard]] BACKLIT_HD Real shade_of_all(int64_t pixel, const Real* array, int64_t row) const {
    Real shade = 0;
    for (int k = 0; k < this->channels && array != nullptr && arriving.color != nullptr; ++k) {
      shade += arriving.color[pixel * this->channels + k] * array[row * this->channels + k];
    }
    return shade;
  }

  template <int C, bool kAbsolute>
  [[nodiscard]] BACKLIT_HD Real shade(const Tile& tile, int64_t pixel, const Vec<Real, C>& grad,
                                      uint32_t row, const Vec<Real, C>& value) const {
    if constexpr (kShadesAll<C, kAbsolute>) {
      if (pixel < 0) return 0;
      return shade_of_all(pixel, this->extras.features, this->feature_row(tile.place.view, row)) +
             (this->with_depth ? arriving.depth[pixel] * this->splats.color_and_depth(row).w : 0);
    }
    return dot(grad, value);
  }

  template <int C, bool kAbsolute>
  [[nodiscard]] BACKLIT_HD PixelAdjoint<Real> start(const Tile& tile, int64_t pixel,
                                                    const Vec<Real, C>& grad) const {
    if (pixel < 0) return {0, 0, 0};
    const Real* background = this->extras.background;
    Real shade = kShadesAll<C, kAbsolute>
                     ? shade_of_all(pixel, background, tile.place.view)
                     : dot(grad, this->template channels_of<C>(background, tile.place.view));
    if (this->with_opacity && arriving.opacity != nullptr) shade -= arriving.opacity[pixel];
    return {transmittance[pixel], shade, ends[pixel]};
  }

  template <int C, bool kAbsolute>
  [[nodiscard]] BACKLIT_HD Destination<Real> destination(const Tile& tile, int column) const {
    using Layout = SplatSums<Real, C, kAbsolute>;
    if (column >= Layout::kCount) return {};
    if (column >= Layout::kAbsoluteCentre) {
      return {grad_absolute.from(column - Layout::kAbsoluteCentre), 2};
    }
    if (kShadesAll<C, kAbsolute>) return {};
    if (column >= Layout::kCentre) return {grad_means2d.from(column - Layout::kCentre), 2};
    if (C != kWide || column < Layout::kValue)
      return {grad_splats.from(column), Splats<Real>::kColumns};
    const int k = column - Layout::kValue;
    if (k >= this->count) return {};
    return {grad_features.from(this->feature_row(tile.place.view, 0) * this->channels +
                               this->first + k),
            this->channels};
  }

  /// `term` is the sum over a tile of the transmittance times channel k's gradient.
  BACKLIT_HD void add_to_background(const Tile& tile, int k, Real term) const {
    if (k >= this->count || term == 0) return;
    grad_background.for_block(static_cast<int>(tile.bin.index))
        .add(tile.place.view * this->channels + this->first + k, term);
  }
};

/// Calls `body.template operator()<C>()` for a pass's width. Float64 has fewer to compile.
template <class Real, class Body>
void with_width(const BlendPass<Real>& pass, const Body& body) {
  constexpr int kNarrowest = std::is_same_v<Real, float> ? kColorOnly : kColorAndDepth;
  if (pass.width() == kWide) body.template operator()<kWide>();
  else if (pass.width() == kColorAndDepth) body.template operator()<kColorAndDepth>();
  else body.template operator()<kNarrowest>();
}

template <class Real>
void schedule(Cpu& cpu, const Blend<Real>& blend);
template <class Real>
void schedule(Cuda& cuda, const Blend<Real>& blend);
template <class Real>
void schedule(Cpu& cpu, const BlendBackward<Real>& adjoint);
template <class Real>
void schedule(Cuda& cuda, const BlendBackward<Real>& adjoint);

}  // namespace backlit::gaussians
