// A stretch of ray between two surfaces, over which density and emission are constant.
#pragma once

#include "core/arithmetic.h"
#include "core/attenuation.h"

namespace backlit::ellipsoids {

template <class Real>
struct alignas(16) Material {
  Vec3<Real> color;
  Real density;
};

/// The sums over the primitives that hold a point, with colours of so many channels.
template <class Real, int Channels>
class Medium {
 public:
  /// The density is negative on leaving a primitive.
  BACKLIT_HD void add(Real density, const Vec<Real, Channels>& color) {
    count_ += bit_cast<std::make_signed_t<BitsOf<Real>>>(density) < 0 ? -1 : 1;
    density_.add(density);
    BACKLIT_UNROLL
    for (int i = 0; i < Channels; ++i) emission_[i].add(rounded_product(density, color[i]));
  }

  [[nodiscard]] BACKLIT_HD bool is_empty() const { return count_ == 0; }
  [[nodiscard]] BACKLIT_HD Real density() const { return max(density_.value(), Real(0)); }
  [[nodiscard]] BACKLIT_HD Real emission(int channel) const { return emission_[channel].value(); }

 private:
  CompensatedSum<Real> density_, emission_[Channels];
  int count_ = 0;
};

/// How much light reaches a point. Each of the two is precise where it is small.
template <class Real>
struct Visibility {
  Real transmittance = 1, opacity = 0;
};

template <class Real>
struct Segment {
  Real start, length, density;
  Visibility<Real> before;
  Attenuation<Real> attenuation;

  BACKLIT_HD Segment(Real start, Real end, Real density, const Visibility<Real>& before)
      : start(start),
        length(end - start),
        density(density),
        before(before),
        attenuation(density * length) {}

  /// Its share of the ray's opacity.
  [[nodiscard]] BACKLIT_HD Real weight() const {
    return before.transmittance * attenuation.absorbed;
  }

  /// The integral of the transmittance.
  [[nodiscard]] BACKLIT_HD Real exposure() const {
    return rounded_product(before.transmittance * length, attenuation.e1);
  }

  [[nodiscard]] BACKLIT_HD Visibility<Real> after() const {
    return {before.transmittance * attenuation.passed, before.opacity + weight()};
  }
};

}  // namespace backlit::ellipsoids
