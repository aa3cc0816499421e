// A call's arrays, as tracing and rendering both read them.
//
// Tracing has one view. What belongs to a primitive in a view is found at its row, which is
// view * primitives + primitive.
#pragma once

#include "backlit/ellipsoids.h"
#include "core/accumulator.h"
#include "ellipsoids/integral/integral.h"
#include "ellipsoids/shape.h"
#include "harmonics/harmonics.h"

namespace backlit::ellipsoids {

/// The highest degree of the harmonics.
inline constexpr int kDegree = 3;

// These two are out of line, so that a ray gets the same bits on entering and on leaving.

template <class Real>
BACKLIT_HD_COLD Vec3<Real> color_towards(sh::Coefficients<Real> features, Vec3<Real> direction) {
  return sh::color<kDegree>(features, direction);
}

template <class Real>
BACKLIT_HD_COLD Vec3<Real> color_towards_backward(sh::Coefficients<Real> features,
                                                  Vec3<Real> direction, Vec3<Real> grad_color) {
  return sh::color_backward<kDegree>(features, direction, grad_color);
}

/// A row's number and one more bit must fit in 32.
inline constexpr int64_t kMaxRows = int64_t{1} << 30;

template <class Real>
struct Scene : EllipsoidArrays<const Real*> {
  int64_t primitives, views;
  int coefficients;
  bool features_per_view;

  [[nodiscard]] BACKLIT_HD int64_t rows() const { return views * primitives; }

  [[nodiscard]] BACKLIT_HD Ellipsoid<Real> shape(int64_t primitive) const {
    return {load_row<3>(this->means, primitive), load_row<3>(this->scales, primitive),
            load_row<4>(this->quats, primitive)};
  }

  [[nodiscard]] BACKLIT_HD sh::Coefficients<Real> features_of(int64_t row) const {
    const bool repeats = !features_per_view && row >= primitives;
    const int64_t own =
        repeats ? static_cast<uint32_t>(row) % static_cast<uint32_t>(primitives) : row;
    return {this->features, own, coefficients, coefficients};
  }

  /// Sets a row's material, with the colour of the constant harmonic. False if it is to be skipped.
  BACKLIT_HD bool read_material(int64_t row, int64_t primitive, Material<Real>& material) const {
    // Many of these are summed, after being multiplied by colours.
    constexpr Real kDensest = Real(0x1p100);
    const Real density = this->densities[primitive];
    bool valid = density >= 0 && is_finite(density);
    material = {{Real(0.5), Real(0.5), Real(0.5)}, min(abs(density), kDensest)};
    features_of(row).template for_each<kDegree>([&](int k, const Vec3<Real>& value) {
      if (k == 0) material.color += Real(sh::kConstantHarmonic) * value;
      valid &= is_finite(value);
    });
    return valid;
  }

  /// A prepared material, as a ray in this direction sees it.
  [[nodiscard]] BACKLIT_HD Material<Real> towards(const Material<Real>& prepared, int64_t row,
                                                  const Vec3<Real>& direction) const {
    if (coefficients == 1) return prepared;
    return {color_towards(features_of(row), direction), prepared.density};
  }
};

template <class Real>
struct Ray {
  int64_t index;  ///< Negative for a lane that has no ray.
  Vec3<Real> origin;
  Normalized<Real, 3> direction;
  Real tmin, tmax;  ///< Equal if the ray is to meet nothing.
};

/// Rays come as `views` images. Those given as a list make up an image one tile wide.
template <class Real>
struct Rays {
  EllipsoidRayArrays<const Real*> arrays;
  Real tmin, tmax;
  int64_t count, height, width;
  bool origin_per_view;
  const int32_t* order = nullptr;  ///< If a list has been regrouped: the ray in each place.

  /// Negative for a pixel outside the image.
  [[nodiscard]] BACKLIT_HD int64_t index_of(int64_t view, int64_t y, int64_t x) const {
    const int64_t index = (view * height + y) * width + x;
    return y < height && x < width && index < count ? index : -1;
  }

  [[nodiscard]] BACKLIT_HD Normalized<Real, 3> direction_of(int64_t index) const {
    return Normalized<Real, 3>(index < 0 ? Vec3<Real>{} : load_row<3>(arrays.directions, index));
  }

  [[nodiscard]] BACKLIT_HD Ray<Real> at(int64_t view, int64_t y, int64_t x) const {
    int64_t index = index_of(view, y, x);
    if (order != nullptr && index >= 0) index = order[index];
    if (index < 0) return {index, {}, direction_of(index), 0, 0};
    Ray<Real> ray{index, load_row<3>(arrays.origins, origin_per_view ? view : index),
                  direction_of(index), arrays.tmin != nullptr ? arrays.tmin[index] : tmin,
                  arrays.tmax != nullptr ? arrays.tmax[index] : tmax};
    if (origin_per_view && ray.tmin < 0) ray.tmin = 0;
    if (!is_finite(ray.origin) || is_zero(ray.direction.unit) || !(ray.tmin < ray.tmax)) {
      ray.tmin = ray.tmax = 0;
    }
    return ray;
  }
};

template <class Real>
struct Forward {
  static constexpr bool kIsAdjoint = false;

  Scene<Real> scene;
  Rays<Real> rays;
  EllipsoidMoments moments;
  Real min_transmittance;
  EllipsoidIntegrals<Real*> integrals;
  Real* ends;
  int32_t* ray_events;
  int32_t* touch_counts;

  [[nodiscard]] bool has_moments() const { return integrals.depth || integrals.distortion; }

  /// Whether this is what training and viewing ask for, which is worth a kernel of its own.
  [[nodiscard]] bool is_fast_path() const {
    return scene.coefficients == 1 && moments == EllipsoidMoments::Exact &&
           touch_counts == nullptr && ray_events == nullptr;
  }

  /// A copy in which the compiler can see that.
  [[nodiscard]] BACKLIT_HD Forward as_fast_path() const {
    Forward fast = *this;
    fast.scene.coefficients = 1;
    fast.touch_counts = fast.ray_events = nullptr;
    return fast;
  }

  [[nodiscard]] const Forward& for_this_thread() const { return *this; }
};

/// A row of `Backward::sums` holds the surface terms, the density's gradient, that on the screen,
/// and from `kFeatureColumn` on those of the colour and of the higher harmonics.
inline constexpr int kDensityColumn = 9;
inline constexpr int kScreenColumn = 10;
inline constexpr int kFeatureColumn = 13;
inline constexpr int kHitColumns = kFeatureColumn + 3;

/// A row without the higher harmonics.
template <class Real>
using HitTerms = Vec<Real, kHitColumns>;

template <class Real>
BACKLIT_HD Vec3<Real> grad_color_in(const HitTerms<Real>& terms) {
  return {terms[kFeatureColumn], terms[kFeatureColumn + 1], terms[kFeatureColumn + 2]};
}

template <class Real>
struct Backward {
  static constexpr bool kIsAdjoint = true;

  Scene<Real> scene;
  Rays<Real> rays;
  EllipsoidMoments moments;
  EllipsoidIntegrals<const Real*> integrals, grad_integrals;
  const Real* ends;
  const Real* projections;
  int64_t projection_count;

  EllipsoidArrays<Real*> grad_scene;
  EllipsoidRayArrays<Real*> grad_rays;
  Real* grad_screen;

  bool rays_have_projections = false;  ///< Each its own, so that each hit needs projecting.
  Accumulator<Real> sums;

  /// A multiple of four, which one atomic instruction can add.
  [[nodiscard]] BACKLIT_HD int columns() const {
    return (kFeatureColumn + 3 * scene.coefficients + 3) / 4 * 4;
  }

  [[nodiscard]] bool has_moments() const {
    return grad_integrals.depth || grad_integrals.distortion;
  }

  [[nodiscard]] BACKLIT_HD bool wants_ray_gradients() const {
    return grad_rays.directions != nullptr || (grad_rays.origins && !rays.origin_per_view);
  }

  /// A mean's gradient, for a move by one pixel at constant depth.
  [[nodiscard]] BACKLIT_HD Vec2<Real> on_screen(int64_t projection, int64_t primitive,
                                                const Vec3<Real>& grad_mean) const {
    const Mat3<Real> linear = Mat3<Real>::corner_of(projections, projection);
    const Real depth = dot(load_row<3>(scene.means, primitive), linear.transposed().z) +
                       projections[16 * projection + 14];
    const Vec3<Real> moved = linear.inverse() * grad_mean;
    return {depth * moved.x, depth * moved.y};
  }

  // As for `Forward`.
  [[nodiscard]] bool is_fast_path() const {
    return scene.coefficients == 1 && moments == EllipsoidMoments::Exact && sums &&
           sums.mode == SumMode::Atomic && !rays_have_projections && !wants_ray_gradients() &&
           grad_rays.tmin == nullptr && grad_rays.tmax == nullptr;
  }

  [[nodiscard]] BACKLIT_HD Backward as_fast_path() const {
    Backward fast = *this;
    fast.scene.coefficients = 1;
    fast.sums.mode = SumMode::Atomic;
    fast.grad_rays = {};
    fast.rays_have_projections = false;
    return fast;
  }

  [[nodiscard]] Backward for_this_thread() const {
    Backward own = *this;
    own.sums = sums.for_this_thread();
    return own;
  }
};

}  // namespace backlit::ellipsoids
