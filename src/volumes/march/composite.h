// From a ray's samples, in order, to its colour, opacity and depth.
//
// All three kinds of accumulation solve dA/dS = 1 - k A, where S sums density times step: k is 0
// for additive and 1 for multiplicative. A sample's weight is what it adds to the opacity A, except
// that one which would take A past 1 saturates the ray, and gets only what was left.
#pragma once

#include "core/attenuation.h"
#include "volumes/field/field.h"

namespace backlit::volumes {

template <class Real>
struct Absorption {
  Real k;
  Real max_opacity;  ///< At which a ray stops.

  [[nodiscard]] BACKLIT_HD bool is_additive() const { return k == 0; }

  /// The weight of a sample that adds `thickness` to S.
  [[nodiscard]] BACKLIT_HD Real weight(Real opacity, Real thickness) const {
    if (is_additive()) return thickness;
    return (reciprocal(k) - opacity) * Attenuation(k * thickness).absorbed;
  }
};

/// A sample's place in a ray's order.
struct SampleId {
  int32_t step, rank;

  static BACKLIT_HD SampleId never() { return {std::numeric_limits<int32_t>::max() - 1, 0}; }

  BACKLIT_HD bool operator==(const SampleId& other) const {
    return step == other.step && rank == other.rank;
  }
};

/// Weighted sums over samples.
template <class Real>
struct Totals {
  Vec3<Real> color;
  Real opacity, depth;

  BACKLIT_HD void add(Real weight, const Vec3<Real>& sample_color, Real t) {
    color += weight * sample_color;
    opacity += weight;
    depth += weight * t;
  }

  BACKLIT_HD void add(const Totals& other) {
    color += other.color;
    opacity += other.opacity;
    depth += other.depth;
  }
};

/// The caller's arrays. All but `rgba` may be null.
template <class Real>
struct Image {
  Real* rgba;
  Real* depth;
  int32_t* stops;
  Real* saturation;
};

template <class Real>
class Compositor {
 public:
  [[nodiscard]] BACKLIT_HD Real opacity() const { return settled_.opacity + recent_.opacity; }

  /// Returns whether the ray goes on.
  BACKLIT_HD bool add(const Absorption<Real>& absorption, SampleId id, const Sample<Real>& sample,
                      Real t, Real length) {
    const Real before = opacity();
    Real weight = absorption.weight(before, sample.density * length);
    const bool stops = before + weight >= absorption.max_opacity;
    if (stops) {
      stop_ = id;
      // Under k = 1 only rounding reaches 1.
      if (before + weight >= 1 && absorption.k < 1) {
        weight = 1 - before;
        saturation_ = {sample.color.x, sample.color.y, sample.color.z, weight};
      }
    }
    recent_.add(weight, sample.color, t);
    if (++samples_ % kSamplesPerSum == 0) settle();
    return !stops;
  }

  /// Adds many additive samples at once, which must not saturate the ray.
  BACKLIT_HD void add(const Totals<Real>& totals) { settled_.add(totals); }

  BACKLIT_HD void store(const Image<Real>& image, int64_t ray) {
    settle();
    const auto& [color, opacity, depth] = settled_;
    store_row<Real, 4>(image.rgba, ray,
                       {color.x, color.y, color.z, saturation_.w > 0 ? Real(1) : opacity});
    if (image.depth != nullptr) image.depth[ray] = depth;
    if (image.stops != nullptr) store_row<int32_t, 2>(image.stops, ray, {stop_.step, stop_.rank});
    if (image.saturation != nullptr) store_row(image.saturation, ray, saturation_);
  }

 private:
  /// Summing in two levels keeps rounding from growing with the number of steps.
  static constexpr uint32_t kSamplesPerSum = 256;

  BACKLIT_HD void settle() {
    settled_.add(recent_);
    recent_ = {};
  }

  Totals<Real> settled_{}, recent_{};
  uint32_t samples_ = 0;
  SampleId stop_ = SampleId::never();
  Vec4<Real> saturation_{};
};

/// The adjoint, with the samples and the one that stops the ray held fixed.
///
/// A sample has the value v = grad . (colour, 1, t) per unit of weight, less the same for the
/// sample that saturates the ray, whose weight it takes away. The gradient of its thickness is then
/// (1 - k A) v, less k times the weighted value of all later samples. So additive samples may come
/// in any order.
template <class Real>
class CompositorBackward {
 public:
  CompositorBackward() = default;

  /// `time` gives the t of a step.
  template <class Time>
  BACKLIT_HD CompositorBackward(const Absorption<Real>& absorption, const Image<Real>& image,
                                int64_t ray, const Totals<Real>& grad, const Time& time)
      : grad_(grad) {
    const auto [step, rank] = load_row<2>(image.stops, ray);
    const Vec4<Real> last = load_row<4>(image.saturation, ray);
    stop_ = {step, rank};
    last_weight_ = last.w;
    if (last_weight_ > 0) {
      grad_.opacity = -dot(grad.color, {last.x, last.y, last.z}) - grad.depth * time(step);
    }
    if (absorption.is_additive()) return;
    const Vec4<Real> rgba = load_row<4>(image.rgba, ray);
    later_ = dot(rgba, {grad.color.x, grad.color.y, grad.color.z, grad_.opacity});
    if (grad.depth != 0) later_ += grad.depth * image.depth[ray];
  }

  [[nodiscard]] BACKLIT_HD const Vec3<Real>& grad_color() const { return grad_.color; }

  /// The first step at which a box of this rank no longer counts.
  [[nodiscard]] BACKLIT_HD int32_t end_for(int32_t rank) const {
    return stop_.step + (rank <= stop_.rank ? 1 : 0);
  }

  /// A sample's weight, and the gradient of its thickness.
  BACKLIT_HD Vec2<Real> next(const Absorption<Real>& absorption, SampleId id, Real contracted,
                             Real t, Real thickness) {
    if (id == stop_ && last_weight_ > 0) return {last_weight_, 0};
    const Real worth = contracted + grad_.opacity + grad_.depth * t;
    if (absorption.is_additive()) return {thickness, worth};
    const Real weight = absorption.weight(opacity_, thickness);
    opacity_ += weight;
    later_ -= weight * worth;
    return {weight, (1 - absorption.k * opacity_) * worth - absorption.k * later_};
  }

 private:
  Totals<Real> grad_{};
  SampleId stop_{};
  Real last_weight_ = 0;
  Real opacity_ = 0;
  Real later_ = 0;
};

}  // namespace backlit::volumes
