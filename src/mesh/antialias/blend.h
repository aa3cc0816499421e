// Blending across the edges between pixels, and its adjoint (Laine et al. 2020, "Modular
// Primitives for High-Performance Differentiable Rendering"). The pixel that an edge cuts takes its
// share of the other's colour. Each pixel gathers its own corrections, so colours need no atomics.
//
// `Edges` knows where the edges lie. Its `for_each_pair(pixel, directions, body)` calls `body` with
// pairs that derive from `PixelPair`, and its `share_backward(pair, grad_share, grad_positions)`
// is the adjoint of a pair's share, for those that are `differentiable`.
#pragma once

#include "mesh/antialias/edge_mask.h"
#include "mesh/geometry.h"
#include "mesh/raster.h"

namespace backlit::mesh {

/// A mesh and its picture.
template <class Real>
struct Picture {
  Picture(const Mesh& mesh, const Raster& raster, const Extent& extent)
      : geometry(mesh), raster(raster), extent(extent) {}

  /// How much more of the first pixel than of the second is covered: 1, 0 or -1.
  [[nodiscard]] BACKLIT_HD Real coverage_step(const Pixel& first, const Pixel& second) const {
    return static_cast<Real>((raster.triangle(first.index) >= 0) -
                             (raster.triangle(second.index) >= 0));
  }

  Geometry<Real> geometry;
  RasterReader<Real> raster;
  Extent extent;
};

template <class Real>
struct PixelPair {
  Pixel first;
  Pixel second;

  /// The first colour's excess over the second is added, times this, to the second pixel if this is
  /// positive, and otherwise to the first.
  Real share;

  [[nodiscard]] BACKLIT_HD int64_t receiver() const {
    return share > 0 ? second.index : first.index;
  }
};

/// Sets each channel to `value(c)`. Several are formed before any is stored, or each of their loads
/// would have to wait for the store before it.
template <class Real, class Value>
BACKLIT_HD void fill_channels(Real* values, int64_t channels, const Value& value) {
  BACKLIT_DO_NOT_UNROLL
  for (int64_t first = 0; first < channels; first += 4) {
    Vec4<Real> formed{};
    BACKLIT_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (first + i < channels) formed[i] = value(first + i);
    }
    BACKLIT_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (first + i < channels) values[first + i] = formed[i];
    }
  }
}

template <class Real, class Term>
BACKLIT_HD void add_to_channels(Real* values, int64_t channels, const Term& term) {
  fill_channels(values, channels, [&](int64_t c) { return values[c] + term(c); });
}

/// `blended` starts as a copy of `colors`, which is read at edge pixels only. `coverage`, if
/// there is one, starts as the raster's mask.
template <class Edges>
struct Blend {
  static constexpr int kRegisters = 56;
  using Real = typename Edges::Real;

  Edges edges;
  int64_t channels;
  const Real* colors;
  Real* blended;
  Real* coverage = nullptr;

  BACKLIT_HD void operator()(const Pixel& pixel, uint32_t directions) const {
    edges.for_each_pair(pixel, directions, [&](const auto& pair) {
      if (pair.receiver() == pixel.index) add_share(pixel, pair, pair.share);
    });
  }

  BACKLIT_HD void add_share(const Pixel& receiver, const PixelPair<Real>& pair, Real share) const {
    if (coverage != nullptr) {
      coverage[receiver.index] += share * edges.picture.coverage_step(pair.first, pair.second);
    }
    const Real* first = colors + pair.first.index * channels;
    const Real* second = colors + pair.second.index * channels;
    add_to_channels(blended + receiver.index * channels, channels,
                    [&](int64_t c) { return share * (first[c] - second[c]); });
  }
};

/// What the adjoints of `Blend` share, wherever they keep the colours.
template <class Edges>
struct BlendAdjoint {
  static constexpr int kRegisters = 72;
  using Real = typename Edges::Real;

  Edges edges;
  int64_t channels;
  const Real* grad_blended;
  Accumulator<Real> grad_positions;

  void use_private_sums() { grad_positions = grad_positions.for_this_thread(); }

  /// The gradient of a pair's share, if `difference(c)` is the first colour less the second.
  template <class Difference>
  BACKLIT_HD Real share_gradient(const PixelPair<Real>& pair, const Difference& difference) const {
    const Real* grad = grad_blended + pair.receiver() * channels;
    Real sum = 0;
    for (int64_t c = 0; c < channels; ++c) sum += grad[c] * difference(c);
    return sum;
  }
};

/// `grad_colors` starts as a copy of `grad_blended`.
template <class Edges>
struct BlendBackward : BlendAdjoint<Edges> {
  using Real = typename Edges::Real;
  using Base = BlendAdjoint<Edges>;
  using Base::edges, Base::channels, Base::grad_blended, Base::grad_positions;

  const Real* colors;
  Real* grad_colors;

  BACKLIT_HD void operator()(const Pixel& pixel, uint32_t directions) const {
    edges.for_each_pair(pixel, directions, [&](const auto& pair) {
      const bool first = pair.first.index == pixel.index;
      if (first && grad_positions && pair.differentiable()) {
        const Real grad_share = this->share_gradient(pair, [&](int64_t c) {
          return colors[pair.first.index * channels + c] - colors[pair.second.index * channels + c];
        });
        if (grad_share != 0) edges.share_backward(pair, grad_share, grad_positions);
      }

      if (grad_colors == nullptr) return;
      const Real* grad = grad_blended + pair.receiver() * channels;
      const Real share = first ? pair.share : -pair.share;
      add_to_channels(grad_colors + pixel.index * channels, channels,
                      [&](int64_t c) { return share * grad[c]; });
    });
  }
};

}  // namespace backlit::mesh
