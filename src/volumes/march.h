// One ray's march and its adjoint. The schedules find the boxes and sum the gradients.
#pragma once

#include "volumes/problem.h"

namespace backlit::volumes {

/// A box at a step of the ray, with the ray's place in it.
template <class Real>
struct Visit {
  SampleId id;
  int64_t box;  ///< Its number in the batch.
  Vec3<Real> y;
};

/// Composites one sample, and ends the ray if that stops it.
template <class FieldType, class Real>
BACKLIT_HD void take_sample(const Scene<FieldType>& scene, const Visit<Real>& at, Ray<Real>& ray,
                            Compositor<Real>& compositor) {
  if (!compositor.add(scene.absorption, at.id, scene.field.sample(at.box, at.y),
                      ray.time(at.id.step), ray.length(at.id.step))) {
    ray.steps.end = 0;
  }
}

/// The same, for the terms of `volume_visibility`.
template <class FieldType, class Real>
BACKLIT_HD Splat<Real, 2> take_visibility(const Scene<FieldType>& scene, const Visit<Real>& at,
                                          Ray<Real>& ray, Compositor<Real>& compositor) {
  const Real visibility = 1 - compositor.opacity();
  take_sample(scene, at, ray, compositor);
  return {scene.field.template_stencil(at.box, at.y), {visibility, 1}};
}

/// Takes an additive ray over many fine steps at once, a box at a time. A leap that might saturate
/// the ray is thrown away, and ever shorter ones close in on the place.
template <class Real>
class Leaper {
 public:
  /// The length of leap to use among boxes like this one, or zero if steps are too coarse.
  template <class FieldType>
  static BACKLIT_HD int32_t length_for(const Scene<FieldType>& scene, const Ray<Real>& ray,
                                       const Box<Real>& box) {
    constexpr int kRunsPerLeap = 4;
    const Real run = typical_run(scene.field.template_grid, scene.reach(), ray.slope_in(box));
    return run >= kShortestRun ? static_cast<int32_t>(kRunsPerLeap * run) : 0;
  }

  BACKLIT_HD explicit Leaper(int32_t length) : length_(length) {}

  /// False once the rest is better taken step by step.
  [[nodiscard]] BACKLIT_HD bool goes_on() const { return length_ >= kShortestRun / 2; }

  /// The next leap, which stops short of step `end`.
  [[nodiscard]] BACKLIT_HD Steps leap(const Ray<Real>& ray, int32_t end) const {
    return {ray.steps.begin, min(ray.steps.begin + length_, end)};
  }

  template <class FieldType>
  BACKLIT_HD void add(const Scene<FieldType>& scene, const BoxSet<Real>& set, int32_t index,
                      const Ray<Real>& ray, Steps leap) {
    const Chord<Real> chord(ray, set.boxes[index], leap);
    const auto add_node = [&](const Node<Real>& node) {
      const Sample<Real> sample = scene.field.sample(set.offset + index, chord.at(node.offset));
      const Real length =
          node.weight * ray.length(chord.steps.begin + static_cast<int32_t>(node.offset));
      totals_.add(sample.density * length, sample.color,
                  ray.time(chord.steps.begin) + node.offset * ray.step);
      dip_ -= sample.least_density * length;
    };
    chord.template for_each_node<Alone>(scene.field.template_grid, scene.reach(), add_node);
  }

  /// Ends a leap to which every box has been added.
  BACKLIT_HD void land(Steps leap, Ray<Real>& ray, Compositor<Real>& compositor) {
    if (compositor.opacity() + totals_.opacity + dip_ < 1) {
      compositor.add(totals_);
      ray.steps.begin = leap.end;
    } else {
      closing_in_ = true;
    }
    if (closing_in_) length_ = (length_ + 1) / 2;
    totals_ = {};
    dip_ = 0;
  }

 private:
  int32_t length_;
  bool closing_in_ = false;
  Totals<Real> totals_{};
  Real dip_ = 0;  ///< Bounds what negative densities took away, and so might hide.
};

/// Sums over the samples of a ray in one box, from step `first` on.
template <class Real>
struct ChordGradient {
  int32_t first;
  Vec3<Real> sum{};     ///< Of grad_y.
  Vec3<Real> moment{};  ///< Of grad_y times the steps since `first`.

  BACKLIT_HD void add(Real offset, const Vec3<Real>& grad_y) {
    sum += grad_y;
    moment += offset * grad_y;
  }
};

template <class Real>
class RayBackward {
 public:
  /// For a lane that has no ray.
  RayBackward() = default;

  /// Also trims the ray to the steps that have a gradient.
  BACKLIT_HD RayBackward(const Absorption<Real>& absorption, const Adjoint<Real>& adjoint,
                         int64_t index, Ray<Real>& ray) {
    if (!ray.steps.any()) return;
    const Vec4<Real> rgba =
        adjoint.grad_rgba != nullptr ? load_row<4>(adjoint.grad_rgba, index) : Vec4<Real>{};
    const Real depth = adjoint.grad_depth != nullptr ? adjoint.grad_depth[index] : 0;
    compositor_ = {absorption,
                   adjoint.image,
                   index,
                   {{rgba.x, rgba.y, rgba.z}, rgba.w, depth},
                   [&](int32_t i) { return ray.time(i); }};
    ray.steps.end = is_zero(rgba) && depth == 0 ? 0 : min(ray.steps.end, compositor_.end_for(0));
  }

  /// The first step at which a box of this rank no longer counts.
  [[nodiscard]] BACKLIT_HD int32_t end_for(int32_t rank) const { return compositor_.end_for(rank); }

  /// The gradient of a sample that lies `node.offset` steps past `at.id.step`.
  template <class FieldType>
  BACKLIT_HD SampleGradient<Real> sample(const FieldType& field, const Absorption<Real>& absorption,
                                         bool wants_position, const Ray<Real>& ray,
                                         const Visit<Real>& at, const Node<Real>& node) {
    const SampleId id{at.id.step + static_cast<int32_t>(node.offset), at.id.rank};
    const Real t = ray.time(at.id.step) + node.offset * ray.step;
    const Real length = node.weight * ray.length(id.step);
    const auto share = [&](Real shade, Real density) {
      const auto [weight, grad_thickness] =
          compositor_.next(absorption, id, shade, t, density * length);
      if (id.step == ray.last) grad_tmax_ += grad_thickness * density;
      return SampleShare<Real>{weight, grad_thickness * length};
    };
    return field.sample_backward(at.box, at.y, compositor_.grad_color(), wants_position, share);
  }

  /// Keeps the ray's part of a chord's gradient, and returns the box's.
  BACKLIT_HD BoxGradient<Real> split(const Ray<Real>& ray, const Box<Real>& box,
                                     const ChordGradient<Real>& chord) {
    const Vec3<Real> moment = ray.step * chord.moment;
    grad_origin_ += box.local_vector_backward(chord.sum);
    grad_direction_ += box.local_vector_backward(ray.time(chord.first) * chord.sum + moment);

    const Vec3<Real> arm = ray.point(chord.first) - box.centre;
    BoxGradient<Real> gradient;
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      BACKLIT_UNROLL
      for (int i = 0; i < 3; ++i) {
        gradient[4 * j + i] = chord.sum[j] * arm[i] + moment[j] * ray.direction[i];
      }
      gradient[4 * j + 3] = chord.sum[j];
    }
    return gradient;
  }

  BACKLIT_HD void store(const Adjoint<Real>& adjoint, int64_t index, const Ray<Real>& ray) const {
    if (adjoint.grad_origins != nullptr) store_row(adjoint.grad_origins, index, grad_origin_);
    if (adjoint.grad_directions != nullptr) {
      store_row(adjoint.grad_directions, index, grad_direction_);
    }
    if (adjoint.grad_ranges == nullptr) return;
    // Raising tmin slides every sample along the ray, and shortens the last step.
    Real grad_tmin = dot(grad_origin_, ray.direction) - grad_tmax_;
    if (adjoint.grad_depth != nullptr && ray.steps.any()) {
      grad_tmin += adjoint.grad_depth[index] * adjoint.image.rgba[4 * index + 3];
    }
    store_row<Real, 2>(adjoint.grad_ranges, index, {grad_tmin, grad_tmax_});
  }

 private:
  CompositorBackward<Real> compositor_;
  Vec3<Real> grad_origin_{}, grad_direction_{};
  Real grad_tmax_ = 0;
};

}  // namespace backlit::volumes
