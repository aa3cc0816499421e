// Where things lie in a view, whatever its lens: by the two angles atan2(x, z) and atan2(y, z) in
// the camera's frame. An ellipsoid's exact range in each comes from a pair of tangent planes, even
// if it reaches behind the camera.
#pragma once

#include <numbers>

#include "core/atomic.h"
#include "ellipsoids/render/frustum.h"

namespace backlit::ellipsoids {

inline constexpr float kPi = std::numbers::pi_v<float>;

struct AngleRange {
  float low = kPi, high = -kPi;  ///< Empty to begin with.

  BACKLIT_HD void include(const AngleRange& other) {
    low = min(other.low, low);
    high = max(other.high, high);
  }
};

/// The angles that a frustum covers in the plane of two axes. Unless it holds that plane's normal
/// or points straight back, its edges have the extremes.
template <class Real>
BACKLIT_HD AngleRange angles_of(const TileFrustum<Real>& frustum, const Vec3<Real>& across,
                                const Vec3<Real>& ahead) {
  AngleRange range;
  for (int corner = 0; corner < 4; ++corner) {
    const Vec3<Real> edge = frustum.axis + (corner % 2 == 0 ? frustum.right : -frustum.right) +
                            (corner < 2 ? frustum.down : -frustum.down);
    const auto angle = static_cast<float>(std::atan2(dot(edge, across), dot(edge, ahead)));
    range.include({angle - kAngleSlack, angle + kAngleSlack});
  }
  return range.high - range.low < 3 ? range : AngleRange{-kPi, kPi};
}

/// The angles that an ellipse covers, seen from the origin of its plane. They may pass ±π.
/// `across` and `ahead` hold the two coordinates of three conjugate semi-axes.
template <class Real>
BACKLIT_HD AngleRange angles_of(const Vec2<Real>& centre, const Vec3<Real>& across,
                                const Vec3<Real>& ahead) {
  // Turn to face the centre, and shrink its distance to 1.
  const Normalized<Real, 2> facing(centre);
  const auto [sine, cosine] = facing.unit;
  const Vec3<Real> sideways = facing.inverse_length * (cosine * across - sine * ahead);
  const Vec3<Real> outwards = facing.inverse_length * (sine * across + cosine * ahead);

  // A little fatter, so that a thin ellipse is not lost to cancellation.
  const Real fat = Real(1e-5) * (dot(sideways, sideways) + dot(outwards, outwards));
  const Real width = Real(1.002) * dot(sideways, sideways) + fat;
  const Real depth = Real(1.002) * dot(outwards, outwards) + fat;
  const Real shear = Real(1.002) * dot(sideways, outwards);
  const Real discriminant = shear * shear + (1 - depth) * width;
  if (facing.inverse_length == 0 || !(discriminant >= 0) || !is_finite(discriminant)) {
    return {-2 * kPi, 2 * kPi};
  }
  const Real root = sqrt(discriminant);
  const Real middle = std::atan2(sine, cosine);
  return {static_cast<float>(middle - std::atan2(width, root - shear)) - kAngleSlack,
          static_cast<float>(middle + std::atan2(width, root + shear)) + kAngleSlack};
}

/// A range of angles as 16-bit fractions of a view's.
struct Extent {
  uint16_t low = 0xffff, high = 0;

  [[nodiscard]] BACKLIT_HD bool is_empty() const { return low > high; }
  [[nodiscard]] BACKLIT_HD bool overlaps(Extent other) const {
    return (low <= other.high) & (other.low <= high);
  }
};

struct alignas(8) ScreenBox {
  Extent x, y;

  [[nodiscard]] BACKLIT_HD bool is_empty() const { return x.is_empty() || y.is_empty(); }
  [[nodiscard]] BACKLIT_HD bool overlaps(const ScreenBox& other) const {
    return x.overlaps(other.x) & y.overlaps(other.y);
  }
};

/// The range of one angle over all the rays of a view. Zeroed memory is an empty one.
class AngularBounds {
 public:
  /// Many threads may call this at once. Positive floats are ordered as their bits are.
  BACKLIT_HD void include(const AngleRange& range) {
    atomic_max(&below_, bit_cast<uint32_t>(kBias - range.low));
    atomic_max(&above_, bit_cast<uint32_t>(kBias + range.high));
  }

  /// The part of `range` that is in view, give or take whole turns.
  [[nodiscard]] BACKLIT_HD Extent locate(const AngleRange& range) const {
    const float low = kBias - bit_cast<float>(below_);
    const float high = bit_cast<float>(above_) - kBias;
    const float scale = 65535 / (high - low);
    const auto fraction = [&](float angle) {
      return static_cast<uint16_t>(clamp((angle - low) * scale, 0.0F, 65535.0F));
    };
    Extent extent;
    for (int turns = -1; turns <= 1; ++turns) {
      const float first = range.low + 2 * kPi * static_cast<float>(turns);
      const float last = range.high + 2 * kPi * static_cast<float>(turns);
      if (max(first, low) > min(last, high)) continue;
      extent = {min(fraction(first), extent.low), max(fraction(last), extent.high)};
    }
    return extent;
  }

 private:
  static constexpr float kBias = 4;
  uint32_t below_, above_;
};

}  // namespace backlit::ellipsoids
