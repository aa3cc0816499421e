// Blending one splat into one pixel, front to back, and its adjoint, back to front.
//
// The adjoint recovers each transmittance from the pixel's last, and keeps the colour that lies
// behind a splat rather than a sum to subtract from. So a deep splat's gradient is as exact,
// relative to its size, as a near one's.
#pragma once

#include <numbers>

#include "core/arithmetic.h"
#include "gaussians/splat.h"
#include "tiles/tiling.h"

namespace backlit::gaussians {

/// A pixel stops before the splat that would leave it no more light than this.
inline constexpr double kMinTransmittance = 1e-4;

/// 2^x, which is 0 for -∞. A CPU takes a polynomial, which vectorises and is good to 2e-7.
template <class Real>
BACKLIT_HD Real falloff(Real x) {
  if constexpr (std::is_same_v<Real, double>) {
    return std::exp2(x);
  } else {
#if defined(__CUDA_ARCH__)
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#else
    constexpr float kRound = 0x1.8p23F;   // Adding it leaves the nearest integer in the low bits.
    x = x > -64 ? min(x, 126.0F) : -127;  // Zero, rather than a denormal in some product.
    const float shifted = x + kRound;
    const float f = x - (shifted - kRound);
    const float power =
        1 +
        f * (0.693146978F +
             f * (0.24022242F + f * (0.0555073376F + f * (0.00967151798F + f * 0.00132647423F))));
    return bit_cast<float>(bit_cast<uint32_t>(power) + (bit_cast<uint32_t>(shifted) << 23));
#endif
  }
}

/// A splat's opacity at pixel (x, y) of a tile is 2^(peak - u² - v²). Both passes find it with the
/// same roundings, so that they skip and stop alike.
template <class Real>
struct SplatInTile {
  /// Whitened coordinates are scaled by the root of this, for a power of 2 with no factor.
  static constexpr Real kScaleSquared = std::numbers::log2e_v<Real> / 2;
  static constexpr Real kScale = 0.8493218002880191;
  static constexpr Real kLog2MinAlpha = -7.994353436858858;

  Real u0, a, b, v0, c, peak;

  static BACKLIT_HD SplatInTile of(const Vec2<Real>& mean, const Footprint<Real>& footprint,
                                   const tiles::TilePlace& tile) {
    const Real x = (static_cast<Real>(static_cast<int>(tile.left)) + Real(0.5)) - mean.x;
    const Real y = (static_cast<Real>(static_cast<int>(tile.top)) + Real(0.5)) - mean.y;
    const Real a = rounded_product(kScale, footprint.a);
    const Real c = rounded_product(kScale, footprint.c);
    return {rounded_product(a, multiply_add(-footprint.slope, y, x)),
            a,
            rounded_product(-a, footprint.slope),
            rounded_product(c, y),
            c,
            log2(footprint.opacity)};
  }

  /// One that touches no pixel.
  static BACKLIT_HD SplatInTile none() { return {0, 0, 0, 0, 0, -kInfinity<Real>}; }

  /// What the pixels of a row share.
  struct Row {
    Real u0, v, peak;
  };

  [[nodiscard]] BACKLIT_HD Row row(Real y) const {
    const Real v = multiply_add(c, y, v0);
    return {multiply_add(b, y, u0), v, multiply_add(-v, v, peak)};
  }

  struct Sample {
    Real u, exponent;

    [[nodiscard]] BACKLIT_HD bool counts() const { return exponent >= kLog2MinAlpha; }
  };

  [[nodiscard]] BACKLIT_HD Sample sample(const Row& row, Real x) const {
    const Real u = multiply_add(a, x, row.u0);
    return {u, multiply_add(-u, u, row.peak)};
  }
};

/// A pixel with C channels, on its way through a tile's splats. They are at rising positions.
template <class Real, int C>
struct Pixel {
  Vec<Real, C> color;
  Real transmittance;
  uint32_t end;  ///< It takes nothing from this position on.

  /// A splat that is `hidden` ends the pixel, as all later ones are hidden too.
  BACKLIT_HD void blend(const typename SplatInTile<Real>::Sample& sample, uint32_t position,
                        const Vec<Real, C>& value, Real max_alpha, bool hidden) {
    const bool hit = sample.counts() & (position < end);
    const Real alpha = min(falloff(sample.exponent), max_alpha);
    const Real weight = alpha * transmittance;
    const Real behind = multiply_add(-alpha, transmittance, transmittance);
    const bool stops = (behind <= Real(kMinTransmittance)) | hidden;
    const bool blends = hit & !stops;
    BACKLIT_UNROLL
    for (int k = 0; k < C; ++k) color[k] = blends ? color[k] + weight * value[k] : color[k];
    transmittance = blends ? behind : transmittance;
    end = hit & stops ? position : end;
  }
};

/// What one pixel gives to a splat's gradient.
template <class Real>
struct PixelTerm {
  Real weight;          ///< Of the splat's colour.
  Real grad_log_alpha;  ///< Zero where alpha is at its limit.
};

/// A pixel on its way back. Colours enter as their "shade": the dot product with its gradient.
template <class Real>
struct PixelAdjoint {
  Real transmittance;
  Real shade_behind;  ///< Of all that was passed, as it would look with nothing in front.
  uint32_t end;

  BACKLIT_HD PixelTerm<Real> unblend(const typename SplatInTile<Real>::Sample& sample,
                                     uint32_t position, Real shade, Real max_alpha) {
    const bool hit = sample.counts() & (position < end);
    const Real unlimited = falloff(hit ? sample.exponent : -kInfinity<Real>);
    const Real alpha = min(unlimited, max_alpha);
    const Real contrast = (hit ? shade : 0) - shade_behind;  // One that is missed may be NaN.
    transmittance *= reciprocal(1 - alpha);
    shade_behind += alpha * contrast;
    const Real weight = alpha * transmittance;
    return {weight, unlimited > max_alpha ? 0 : weight * contrast};
  }
};

/// What pixels of one row give to a splat's gradient. With h for `grad_log_alpha`, its shape needs
/// only the moments Σh, Σhu and Σhu², since v is the same along a row.
template <class Real, int C, bool kAbsolute>
class SplatSums {
 public:
  // The columns of the gradient, after the footprint's.
  static constexpr int kValue = 4;
  static constexpr int kCentre = kValue + C;
  static constexpr int kAbsoluteCentre = kCentre + 2;
  static constexpr int kCount = kAbsoluteCentre + (kAbsolute ? 2 : 0);

  using Shape = SplatInTile<Real>;
  using Row = typename Shape::Row;

  /// What turns moments into a footprint's gradient.
  static BACKLIT_HD Vec4<Real> factors(const Footprint<Real>& f) {
    const Real per_c = kUnscale * reciprocal(f.c);
    return {-kUnscale * reciprocal(f.a), f.a * per_c, -per_c, reciprocal(f.opacity)};
  }

  BACKLIT_HD void add(const Shape& shape, const Row& row, Real x, const PixelTerm<Real>& term,
                      const Vec<Real, C>& grad_pixel) {
    const Real h = term.grad_log_alpha;
    const Real u = shape.sample(row, x).u;
    moments_ += Vec3<Real>{h, h * u, h * u * u};
    value_ += term.weight * grad_pixel;
    if constexpr (kAbsolute) {
      const Vec2<Real> own = centre(shape, h * u, h * row.v);
      absolute_ += Vec2<Real>{abs(own.x), abs(own.y)};
    }
  }

  [[nodiscard]] BACKLIT_HD Vec<Real, kCount> columns(const Shape& shape, const Row& row,
                                                     const Vec4<Real>& factors) const {
    const auto [h, hu, huu] = moments_;
    const Vec4<Real> footprint = factors * Vec4<Real>{huu, hu * row.v, h * row.v * row.v, h};
    const Vec2<Real> grad_centre = centre(shape, hu, h * row.v);
    Vec<Real, kCount> all;
    BACKLIT_UNROLL
    for (int k = 0; k < kCount; ++k) {
      all[k] = k < kValue            ? footprint[k]
               : k < kCentre         ? value_[k - kValue]
               : k < kAbsoluteCentre ? kUnscale * grad_centre[k - kCentre]
                                     : kUnscale * absolute_[k - kAbsoluteCentre];
    }
    return all;
  }

 private:
  static constexpr Real kUnscale = 1 / Shape::kScaleSquared;

  static BACKLIT_HD Vec2<Real> centre(const Shape& shape, Real hu, Real hv) {
    return {shape.a * hu, shape.b * hu + shape.c * hv};
  }

  Vec3<Real> moments_{};
  Vec<Real, C> value_{};
  Vec2<Real> absolute_{};
};

}  // namespace backlit::gaussians
