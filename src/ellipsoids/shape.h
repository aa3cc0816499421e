// One ellipsoid and one ray: where they cross, and what moving those points does to the shape.
//
// Everything happens in the space where the ellipsoid is the unit sphere, starting from the ray's
// closest approach to the centre. The textbook discriminant has no digit left at 3000 radii.
#pragma once

#include "bvh/bvh.h"
#include "core/quaternion.h"

namespace backlit::ellipsoids {

/// The crossings' gradients, summed in sphere space: for each point p and its multiplier λ, the
/// vector λp and then the matrix λppᵀ as (xx, yy, zz, yz, zx, xy).
template <class Real>
using SurfaceTerms = Vec<Real, 9>;

template <class Real>
struct ShapeGradient {
  Vec3<Real> mean, scale;
  Vec4<Real> quat;
};

template <class Real>
class Ellipsoid {
 public:
  BACKLIT_HD Ellipsoid(const Vec3<Real>& mean, const Vec3<Real>& scale, const Vec4<Real>& quat)
      : mean_(mean), rotation_(quat) {
    valid_ = is_finite(mean) && is_finite(scale) && scale.x > 0 && scale.y > 0 && scale.z > 0 &&
             rotation_.is_valid();
    // Lengths are squared in sphere space, and must not overflow there.
    constexpr Real kLongest = sizeof(Real) == 4 ? Real(0x1p40) : Real(0x1p120);
    BACKLIT_UNROLL
    for (int i = 0; i < 3; ++i) scale_[i] = clamp(scale[i], 1 / kLongest, kLongest);
  }

  [[nodiscard]] BACKLIT_HD bool is_valid() const { return valid_; }
  [[nodiscard]] BACKLIT_HD const Vec3<Real>& mean() const { return mean_; }

  /// Its rows are the semi-axes, as vectors in the world.
  [[nodiscard]] BACKLIT_HD Mat3<Real> semi_axes() const {
    const Mat3<Real> unit = rotation_.axes();
    return {scale_.x * unit.x, scale_.y * unit.y, scale_.z * unit.z};
  }

  [[nodiscard]] BACKLIT_HD Mat3<Real> to_sphere() const {
    const Mat3<Real> unit = rotation_.axes();
    return {(1 / scale_.x) * unit.x, (1 / scale_.y) * unit.y, (1 / scale_.z) * unit.z};
  }

  [[nodiscard]] BACKLIT_HD Aabb bounds() const {
    if (!valid_) return Aabb::empty();
    const Mat3<Real> reach = semi_axes().transposed();
    const Vec3<Real> half{sqrt(dot(reach.x, reach.x)), sqrt(dot(reach.y, reach.y)),
                          sqrt(dot(reach.z, reach.z))};
    // The margin covers the rounding of the rotation.
    const Real margin = Real(0x1p-19) * max(max(scale_.x, scale_.y), scale_.z);
    return Aabb::around(mean_, half + Vec3<Real>{margin, margin, margin});
  }

  [[nodiscard]] BACKLIT_HD ShapeGradient<Real> backward(const SurfaceTerms<Real>& terms) const {
    const Vec3<Real>& s = scale_;
    const Vec3<Real> torque{terms[6] * (s.y / s.z - s.z / s.y), terms[7] * (s.z / s.x - s.x / s.z),
                            terms[8] * (s.x / s.y - s.y / s.x)};
    return {to_sphere().transposed() * Vec3<Real>{terms[0], terms[1], terms[2]},
            {terms[3] / s.x, terms[4] / s.y, terms[5] / s.z},
            rotation_.backward(torque)};
  }

 private:
  Vec3<Real> mean_, scale_;
  Rotation<Real> rotation_;
  bool valid_;
};

/// An ellipsoid as the rays from one point see it.
template <class Real>
struct alignas(16) UnitSphereFrame {
  Mat3<Real> to_sphere;
  Vec3<Real> origin;  ///< In sphere space.

  /// For rays from that point, it serves as a `UnitSphereTransform`.
  [[nodiscard]] BACKLIT_HD const UnitSphereFrame& from(const Vec3<Real>& /*origin*/) const {
    return *this;
  }
};

/// An ellipsoid that is ready for rays from anywhere.
template <class Real>
struct alignas(16) UnitSphereTransform {
  Mat3<Real> to_sphere;
  Vec3<Real> mean;

  [[nodiscard]] BACKLIT_HD UnitSphereFrame<Real> from(const Vec3<Real>& origin) const {
    return {to_sphere, to_sphere * (origin - mean)};
  }
};

/// The part of a line that lies in an ellipsoid.
template <class Real>
class Chord {
 public:
  Chord() = default;
  BACKLIT_HD Chord(const UnitSphereFrame<Real>& frame, const Vec3<Real>& direction)
      : step_(frame.to_sphere * direction) {
    const Vec3<Real>& origin = frame.origin;
    inverse_square_ = reciprocal(repeatable_dot(step_, step_));
    middle_ = rounded_product(-repeatable_dot(origin, step_), inverse_square_);
    BACKLIT_UNROLL
    for (int i = 0; i < 3; ++i) closest_[i] = multiply_add(middle_, step_[i], origin[i]);
    clearance_ = 1 - repeatable_dot(closest_, closest_);
    half_ = quick_sqrt(rounded_product(max(clearance_, Real(0)), inverse_square_));
  }

  /// Whether the line crosses at all. The rest means nothing unless it does.
  BACKLIT_HD explicit operator bool() const { return clearance_ > 0; }

  [[nodiscard]] BACKLIT_HD Real entry() const { return middle_ - half_; }
  [[nodiscard]] BACKLIT_HD Real exit() const { return middle_ + half_; }

  /// Adds the `SurfaceTerms` of one end to the first numbers of `terms`, given the gradient of its
  /// distance.
  template <int N>
  BACKLIT_HD void add_backward(bool is_exit, Real grad_t, Vec<Real, N>& terms) const {
    // A grazing ray's gradient is unbounded. Its integral is not, so little is lost by a floor.
    constexpr Real kLeastClearance = 8 * std::numeric_limits<Real>::epsilon();
    const Real sign = is_exit ? 1 : -1;
    const Real steepness = inverse_square_ * reciprocal(max(clearance_, kLeastClearance));
    const Vec3<Real> p = closest_ + (sign * half_) * step_;
    const Vec3<Real> push = (sign * grad_t * quick_sqrt(steepness)) * p;
    BACKLIT_UNROLL
    for (int i = 0; i < 3; ++i) {
      terms[i] += push[i];
      terms[3 + i] += push[i] * p[i];
      terms[6 + i] += push[(i + 1) % 3] * p[(i + 2) % 3];
    }
  }

 private:
  Vec3<Real> step_;      // The ray's direction in sphere space.
  Vec3<Real> closest_;   // The point nearest the centre,
  Real middle_;          // and its distance along the ray.
  Real inverse_square_;  // 1 / |step|²
  Real clearance_;       // 1 - |closest|²
  Real half_;
};

}  // namespace backlit::ellipsoids
