// One ray from its inputs to its outputs, forward and backward, for any source of hits.
#pragma once

#include "ellipsoids/integral/sweep.h"
#include "ellipsoids/problem.h"

namespace backlit::ellipsoids {

template <class Real, class Moments, class Source>
class RayIntegral {
 public:
  BACKLIT_HD RayIntegral(const Forward<Real>& problem, const Ray<Real>& ray, Source& source)
      : problem_(problem), ray_(ray), source_(source), integral_(ray.tmin) {}

  template <class Queue>
  BACKLIT_HD void run(Queue& queue) {
    Sweep sweep(source_, queue, *this, ray_.tmin, ray_.tmax);
    sweep.run();
    if (ray_.index < 0) return;
    const Integrals<Real> totals = integral_.totals();
    store_row(problem_.integrals.color, ray_.index, totals.color);
    problem_.integrals.opacity[ray_.index] = totals.opacity;
    problem_.integrals.depth[ray_.index] = totals.depth;
    problem_.integrals.distortion[ray_.index] = totals.distortion;
    if (problem_.ends != nullptr) problem_.ends[ray_.index] = sweep.end();
    if (problem_.ray_events != nullptr) problem_.ray_events[ray_.index] = events_;
  }

  // As a sink.
  BACKLIT_HD void begin(Real /*t*/) {}
  BACKLIT_HD void start_inside(const Material<Real>& /*material*/) {}

  BACKLIT_HD bool advance(Real from, Real to, const Medium<Real>& medium) {
    integral_.advance(from, to, medium);
    return integral_.transmittance() > problem_.min_transmittance;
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

/// Walks the ray again as far as it went. Each of a hit's gradients is a term of its entry plus a
/// term of its exit, so gradients are accumulated as surfaces are crossed, and nothing is kept.
///
/// A source may do better: if `try_cache(crossing, state)` returns true, it has taken that surface
/// over. Its `finish(adjoint)` accumulates those, and the exits that the end of the ray clips.
template <class Real, class Moments, class Source>
class RayAdjoint {
 public:
  BACKLIT_HD RayAdjoint(const Backward<Real>& problem, const Ray<Real>& ray, Source& source)
      : problem_(problem),
        ray_(ray),
        source_(source),
        integral_(read(problem.integrals), read(problem.grad_integrals), ray.tmin) {
    const Integrals<Real> grad = read(problem.grad_integrals);
    const bool matters =
        !is_zero(grad.color) || grad.opacity != 0 || grad.depth != 0 || grad.distortion != 0;
    end_ = matters ? min(problem.ends[ray.index], ray.tmax) : ray.tmin;
  }

  template <class Queue>
  BACKLIT_HD void run(Queue& queue) {
    Sweep sweep(source_, queue, *this, ray_.tmin, end_);
    sweep.run();
    if constexpr (Moments::kDependOnCuts) move_cut(integral_.moments().grad_end());
    source_.finish(*this, sweep.ended_inside());
    if (ray_.index >= 0) store_gradients();
  }

  // As a sink.
  BACKLIT_HD void begin(Real t) { integral_.begin(t); }

  BACKLIT_HD void start_inside(const Material<Real>& material) {
    grad_tmin_ -= material.density * state(material).psi;
  }

  BACKLIT_HD bool advance(Real from, Real to, const Medium<Real>& medium) {
    const Real grad_start = integral_.advance(from, to, medium);
    if (Moments::kDependOnCuts && to > from) move_cut(grad_start);
    return true;
  }

  BACKLIT_HD void cross(Crossing crossing, const Material<Real>& material) {
    const AdjointState<Real> here = state(material);
    cut_ = crossing;
    if (source_.try_cache(crossing, here)) return;
    const Real sign = crossing.is_exit() ? 1 : -1;
    add_surface(crossing, sign * material.density * here.psi);
    add_interior(source_.row(crossing.id()), material, here, sign);
  }

  // What a source needs to finish.
  [[nodiscard]] BACKLIT_HD Real tmin() const { return ray_.tmin; }
  [[nodiscard]] BACKLIT_HD Real end() const { return end_; }

  /// The state at an exit that the end clips.
  BACKLIT_HD AdjointState<Real> end_inside(const Material<Real>& material) {
    const AdjointState<Real> last = state(material);
    grad_tmax_ += material.density * last.psi;
    return last;
  }

  /// The terms of one end of a hit, given the gradient of its distance. The ray takes its share.
  BACKLIT_HD SurfaceTerms<Real> surface(const UnitSphereFrame<Real>& frame,
                                        const Chord<Real>& chord, bool is_exit, Real grad_t) {
    const SurfaceTerms<Real> terms = chord.backward(is_exit, grad_t);
    if (problem_.wants_ray_gradients()) {
      const Vec3<Real> push = grad_mean(frame, terms);
      grad_origin_ -= push;
      grad_direction_ -= (is_exit ? chord.exit() : chord.entry()) * push;
    }
    return terms;
  }

  /// The gradients of a hit's colour and density, given what U and V gain across it.
  template <class Sum>
  BACKLIT_HD Material<Sum> interior(int64_t row, const Material<Real>& material, Sum u, Sum v) {
    const Vec3<Real>& grad_color = integral_.grad_color();
    const Sum weight = material.density * u;
    if (problem_.scene.coefficients > 1 && problem_.grad_rays.directions != nullptr) {
      grad_view_ += weight * cast<double>(color_towards_backward(problem_.scene.features_of(row),
                                                                 ray_.direction.unit, grad_color));
    }
    return {weight * cast<Sum>(grad_color), repeatable_dot(grad_color, material.color) * u + v};
  }

  /// Accumulates the share of a hit's colour and density gradients that one of its ends makes.
  BACKLIT_HD void add_interior(int64_t row, const Material<Real>& material,
                               const AdjointState<Real>& state, double sign) {
    const double u = static_cast<double>(state.u.high) + state.u.low;
    const Material<double> grad = interior(row, material, sign * u, sign * state.v);
    if (!problem_.sums) return;
    const int64_t first = row * problem_.columns();
    problem_.sums.add(first + kDensityColumn, grad.density);
    for (int k = 0; k < problem_.scene.coefficients; ++k) {
      const double basis =
          k == 0 ? sh::kConstantHarmonic : sh::basis_function<kDegree>(k, ray_.direction.unit);
      for (int channel = 0; channel < 3; ++channel) {
        problem_.sums.add(first + kFeatureColumn + 3 * k + channel, basis * grad.color[channel]);
      }
    }
  }

 private:
  static constexpr uint32_t kNoCut = ~0U;

  [[nodiscard]] BACKLIT_HD Integrals<Real> read(const EllipsoidIntegrals<const Real*>& from) const {
    const int64_t i = ray_.index;
    if (i < 0) return {};
    const auto one = [i](const Real* array) { return array != nullptr ? array[i] : Real(0); };
    return {from.color != nullptr ? load_row<3>(from.color, i) : Vec3<Real>{}, one(from.opacity),
            one(from.depth), one(from.distortion)};
  }

  [[nodiscard]] BACKLIT_HD AdjointState<Real> state(const Material<Real>& material) const {
    return integral_.state(material.color);
  }

  static BACKLIT_HD Vec3<Real> grad_mean(const UnitSphereFrame<Real>& frame,
                                         const SurfaceTerms<Real>& terms) {
    return frame.to_sphere.transposed() * Vec3<Real>{terms[0], terms[1], terms[2]};
  }

  BACKLIT_HD void add_surface(Crossing crossing, Real grad_t) {
    if (grad_t == 0) return;
    const UnitSphereFrame<Real> frame = source_.frame(crossing.id());
    const SurfaceTerms<Real> terms =
        surface(frame, Chord<Real>(frame, ray_.direction.unit), crossing.is_exit(), grad_t);
    if (!problem_.sums) return;
    const int64_t row = source_.row(crossing.id());
    BACKLIT_UNROLL
    for (int i = 0; i < kDensityColumn; ++i) {
      problem_.sums.add(row * problem_.columns() + i, terms[i]);
    }
    if (Source::kRaysMayHaveProjections && problem_.screen_sums) {
      const int64_t projection = ray_.index < problem_.projection_count ? ray_.index : 0;
      problem_.screen_sums.add_row(
          row, cast<double>(problem_.on_screen(projection, row, grad_mean(frame, terms))));
    }
  }

  /// Passes the gradient of the latest cut between segments to the surface that made it.
  BACKLIT_HD void move_cut(Real grad_t) {
    if (cut_.bits != kNoCut) add_surface(cut_, grad_t);
    cut_ = {kNoCut};
  }

  BACKLIT_HD void store_gradients() const {
    const auto& [origins, directions, tmin, tmax] = problem_.grad_rays;
    const int64_t i = ray_.index;
    if (origins != nullptr && !problem_.rays.origin_per_view) store_row(origins, i, grad_origin_);
    if (directions != nullptr) {
      store_row(directions, i, ray_.direction.backward(grad_direction_ + cast<Real>(grad_view_)));
    }
    if (tmin != nullptr) tmin[i] = problem_.rays.arrays.tmin[i] == ray_.tmin ? grad_tmin_ : 0;
    if (tmax != nullptr) tmax[i] = end_ == ray_.tmax ? grad_tmax_ : 0;
  }

  const Backward<Real>& problem_;
  const Ray<Real>& ray_;
  Source& source_;
  IntegralAdjoint<Real, Moments> integral_;
  Real end_;
  Crossing cut_{kNoCut};
  Vec3<Real> grad_origin_{}, grad_direction_{};
  Vec3<double> grad_view_{};  // The direction's gradient through colour.
  Real grad_tmin_ = 0, grad_tmax_ = 0;
};

/// The backward half of a source that caches no adjoint states.
template <class Real, class Source>
struct CachesNothing {
  static BACKLIT_HD bool try_cache(Crossing /*crossing*/, const AdjointState<Real>& /*state*/) {
    return false;
  }

  /// Looks up the primitives that hold the ray's end.
  template <class Adjoint>
  BACKLIT_HD void finish(Adjoint& adjoint, bool ended_inside) {
    if (!ended_inside) return;
    auto& source = static_cast<Source&>(*this);
    AtEnd<Adjoint> visitor{source, adjoint};
    source.restart();
    source.feed(visitor);
  }

 private:
  template <class Adjoint>
  struct AtEnd {
    Source& source;
    Adjoint& adjoint;

    [[nodiscard]] BACKLIT_HD Real start() const { return adjoint.end(); }
    [[nodiscard]] BACKLIT_HD Real horizon() const { return adjoint.end(); }
    static BACKLIT_HD bool needs_sort() { return false; }

    BACKLIT_HD void visit(const Hit<Real>& hit) {
      if (!hit.chord || hit.entry >= adjoint.end() || hit.exit < adjoint.end()) return;
      const Material<Real> material = source.material(hit.id);
      adjoint.add_interior(source.row(hit.id), material, adjoint.end_inside(material), 1);
    }
  };
};

template <class Moments, class Real, class Source, class Queue>
BACKLIT_HD void integrate(const Forward<Real>& problem, const Ray<Real>& ray, Source& source,
                          Queue& queue) {
  RayIntegral<Real, Moments, Source>(problem, ray, source).run(queue);
}

template <class Moments, class Real, class Source, class Queue>
BACKLIT_HD void integrate(const Backward<Real>& problem, const Ray<Real>& ray, Source& source,
                          Queue& queue) {
  RayAdjoint<Real, Moments, Source>(problem, ray, source).run(queue);
}

}  // namespace backlit::ellipsoids
