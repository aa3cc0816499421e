// One ray from its inputs to its outputs, for any source of hits.
#pragma once

#include "ellipsoids/integral/sweep.h"
#include "ellipsoids/problem.h"

namespace backlit::ellipsoids {

template <class Real, class Moments, class Source>
class RayIntegral {
 public:
  static constexpr int kChannels = 3;
  static constexpr int kUnrolled = 2;

  BACKLIT_HD RayIntegral(const Forward<Real>& problem, const Ray<Real>& ray, Source& source)
      : problem_(problem), ray_(ray), source_(source), integral_(ray.tmin) {}

  template <class Queue>
  BACKLIT_HD void run(Queue& queue) {
    Sweep sweep(source_, queue, *this, ray_.tmin, ray_.tmax);
    sweep.run();
    if (ray_.index < 0) return;
    const Integrals<Real> totals = integral_.totals();
    const auto& [color, opacity, depth, distortion] = problem_.integrals;
    store_row(color, ray_.index, totals.color);
    opacity[ray_.index] = totals.opacity;
    if (depth != nullptr) depth[ray_.index] = totals.depth;
    if (distortion != nullptr) distortion[ray_.index] = totals.distortion;
    if (problem_.ends != nullptr) problem_.ends[ray_.index] = sweep.end();
    if (problem_.ray_events != nullptr) problem_.ray_events[ray_.index] = events_;
  }

  // As a sink.
  static BACKLIT_HD Vec3<Real> channels(const Vec3<Real>& color) { return color; }
  BACKLIT_HD void begin(Real /*t*/) {}
  BACKLIT_HD void expect(Crossing /*crossing*/) {}
  BACKLIT_HD void start_within(uint32_t /*id*/) {}
  BACKLIT_HD void start_inside(const Material<Real>& /*material*/) {}
  static BACKLIT_HD bool is_full() { return false; }
  BACKLIT_HD void end_pass(const Pass<Real>& /*pass*/, bool /*ends_inside*/) {}

  BACKLIT_HD bool advance(Real from, Real to, const Medium<Real, kChannels>& medium) {
    integral_.advance(from, to, medium);
    return integral_.transmittance() > problem_.min_transmittance;
  }

  BACKLIT_HD void cross_at_start(Crossing crossing, const Material<Real>& material) {
    cross(crossing, material);
  }

  BACKLIT_HD void cross(Crossing crossing, const Material<Real>& /*material*/) {
    ++events_;
    if (problem_.touch_counts == nullptr) return;
    atomic_add(problem_.touch_counts + source_.row(crossing.id()), 1);
  }

 private:
  const Forward<Real>& problem_;
  const Ray<Real>& ray_;
  Source& source_;
  Integral<Real, Moments> integral_;
  int32_t events_ = 0;
};

}  // namespace backlit::ellipsoids
