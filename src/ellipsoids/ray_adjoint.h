// One ray's gradients, for any source of hits.
//
// The ray is walked again as far as it went. A hit's gradients follow from the adjoint's states at
// its two ends, which nearly cancel, so they are subtracted before anything is summed. Each pass of
// the sweep settles its own stretch of every hit that it meets.
#pragma once

#include "ellipsoids/integral/open_hits.h"
#include "ellipsoids/ray.h"

namespace backlit::ellipsoids {

/// All that a hit's gradients need of the states at its two ends.
template <class Real>
struct alignas(16) Passage {
  Real exposure, v;
  Real grad_entry, grad_exit;

  static BACKLIT_HD Passage between(const AdjointState<Real>& entry,
                                    const AdjointState<Real>& exit) {
    return {exit.u().since(entry.u()), exit.v - entry.v, entry.grad_t, exit.grad_t};
  }
};

/// The exit's turn overwrites the entry's, which halves what a GPU's cache must hold.
template <class Real>
union CachedHit {
  AdjointState<Real> entry;
  Passage<Real> passage;
};

/// Adds what a hit gives its primitive, apart from `kScreenColumn`.
template <class Real>
BACKLIT_HD void add_hit_terms(HitTerms<Real>& terms, const Material<Real>& material,
                              const Chord<Real>& chord, const Passage<Real>& passage,
                              const Vec3<Real>& grad_color) {
  chord.add_backward(false, passage.grad_entry, terms);
  chord.add_backward(true, passage.grad_exit, terms);
  terms[kDensityColumn] += dot(grad_color, material.color) * passage.exposure + passage.v;
  BACKLIT_UNROLL
  for (int i = 0; i < 3; ++i) {
    terms[kFeatureColumn + i] += (material.density * passage.exposure) * grad_color[i];
  }
}

/// Its source also has
///     is_cached(id), cached(id)           where it keeps some hits
///     settle(adjoint, pass, ends_inside)  sums those hits, and has the adjoint `cut_off` any other
///                                         that holds the end of the pass
template <class Real, class Moments, class Source, class Open>
class RayAdjoint {
  using State = AdjointState<Real>;

 public:
  /// Colours count only by their products with the gradient of the ray's.
  static constexpr int kChannels = 1;
  static constexpr int kUnrolled = 1;

  BACKLIT_HD RayAdjoint(const Backward<Real>& problem, const Ray<Real>& ray, Source& source,
                        Open open)
      : problem_(problem),
        ray_(ray),
        source_(source),
        open_(open),
        integral_(read(problem.integrals), read(problem.grad_integrals), ray.tmin) {
    const Integrals<Real> grad = read(problem.grad_integrals);
    const bool matters =
        !is_zero(grad.color) || grad.opacity != 0 || grad.depth != 0 || grad.distortion != 0;
    end_ = matters ? min(problem.ends[ray.index], ray.tmax) : ray.tmin;
  }

  template <class Queue>
  BACKLIT_HD void run(Queue& queue) {
    static_assert(Open::kSpare >= Queue::kCapacity, "a whole queue of entries may tie");
    Sweep(source_, queue, *this, ray_.tmin, end_).run();
    if (ray_.index >= 0) store_gradients();
  }

  // As a sink.
  [[nodiscard]] BACKLIT_HD Vec<Real, 1> channels(const Vec3<Real>& color) const {
    return {integral_.contracted(color)};
  }

  BACKLIT_HD void begin(Real t) { integral_.begin(t); }

  /// The segment's arithmetic hides the wait for this load.
  BACKLIT_HD void expect(Crossing crossing) {
    if (crossing.is_exit() & source_.is_cached(crossing.id())) {
      cached_entry_ = source_.cached(crossing.id()).entry;
    }
  }

  BACKLIT_HD void start_within(uint32_t id) {
    if (source_.is_cached(id)) source_.cached(id).entry = at_start_;
  }

  BACKLIT_HD void start_inside(const Material<Real>& material) {
    grad_tmin_ -= integral_.at_exit(material).grad_t;
  }

  [[nodiscard]] BACKLIT_HD bool is_full() const { return open_.is_full(); }

  BACKLIT_HD bool advance(Real from, Real to, const Medium<Real, kChannels>& medium) {
    const Real grad_start = integral_.advance(from, to, medium);
    if (Moments::kDependOnCuts && to > from) move_cut(grad_start);
    return true;
  }

  BACKLIT_HD void cross(Crossing crossing, const Material<Real>& material) {
    const uint32_t id = crossing.id();
    const State here = at(crossing, material);
    cut_ = crossing;
    if (source_.is_cached(id)) [[likely]] {
      if constexpr (Moments::kDependOnCuts) expect(crossing);  // `move_cut` may have changed it.
      cache(crossing, here);
    } else if (crossing.is_exit()) {
      add_hit(id, material, Passage<Real>::between(open_.take(id, at_start_), here));
    } else {
      open_.put(id, here);
    }
  }

  /// Any number of surfaces may lie just where a pass starts, so none is kept open.
  BACKLIT_HD void cross_at_start(Crossing crossing, const Material<Real>& material) {
    const State here = at(crossing, material);
    cut_ = crossing;
    expect(crossing);
    if (source_.is_cached(crossing.id())) cache(crossing, here);
    else add_surface(crossing, here.grad_t);
  }

  BACKLIT_HD void end_pass(const Pass<Real>& pass, bool ends_inside) {
    is_last_pass_ = pass.stop == end_;
    if constexpr (Moments::kDependOnCuts) {
      if (is_last_pass_) move_cut(integral_.moments().grad_end());
    }
    source_.settle(*this, pass, ends_inside);
    at_start_ = integral_.at_cut();
    open_.clear();
  }

  // What a source needs to settle a pass.
  [[nodiscard]] BACKLIT_HD const auto& integral() const { return integral_; }

  /// The state at an exit that the end of the pass cuts off.
  BACKLIT_HD State at_stop(const Material<Real>& material) {
    if (is_last_pass_) grad_tmax_ += integral_.at_exit(material).grad_t;
    return integral_.at_cut();
  }

  BACKLIT_HD void cut_off(uint32_t id) {
    const Material<Real> material = source_.material(id);
    add_hit(id, material, Passage<Real>::between(open_.take(id, at_start_), at_stop(material)));
  }

  /// A hit's share of its row of the sums. The ray takes its own.
  BACKLIT_HD HitTerms<Real> terms_of(int64_t row, const Material<Real>& material,
                                     const UnitSphereFrame<Real>& frame, const Chord<Real>& chord,
                                     const Passage<Real>& passage) {
    HitTerms<Real> terms{};
    add_hit_terms(terms, material, chord, passage, integral_.grad_color());

    const auto grad_mean = [&](const auto& surface) {
      return frame.to_sphere.transposed() * Vec3<Real>{surface[0], surface[1], surface[2]};
    };
    if (problem_.rays_have_projections) {
      const int64_t projection = ray_.index < problem_.projection_count ? ray_.index : 0;
      const Vec2<Real> moved = problem_.on_screen(projection, row, grad_mean(terms));
      terms[kScreenColumn] = moved.x;
      terms[kScreenColumn + 1] = moved.y;
    }
    if (problem_.wants_ray_gradients()) {
      SurfaceTerms<Real> front{};
      SurfaceTerms<Real> back{};
      chord.add_backward(false, passage.grad_entry, front);
      chord.add_backward(true, passage.grad_exit, back);
      grad_origin_ -= grad_mean(terms);
      grad_direction_ -= chord.entry() * grad_mean(front) + chord.exit() * grad_mean(back);
    }
    if (problem_.scene.coefficients > 1 && problem_.grad_rays.directions != nullptr) {
      grad_direction_ += color_towards_backward(problem_.scene.features_of(row),
                                                ray_.direction.unit, grad_color_in(terms));
    }
    return terms;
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

  [[nodiscard]] BACKLIT_HD State at(Crossing crossing, const Material<Real>& material) const {
    return integral_.at_exit({material.color, crossing.gain(-material.density)});
  }

  BACKLIT_HD void cache(Crossing crossing, const State& here) {
    CachedHit<Real> hit{.entry = here};
    if (crossing.is_exit()) hit.passage = Passage<Real>::between(cached_entry_, here);
    source_.cached(crossing.id()) = hit;
  }

  BACKLIT_HD void add_hit(uint32_t id, const Material<Real>& material,
                          const Passage<Real>& passage) {
    const int64_t row = source_.row(id);
    const UnitSphereFrame<Real> frame = source_.frame(id);
    const HitTerms<Real> terms =
        terms_of(row, material, frame, Chord<Real>(frame, ray_.direction.unit), passage);
    if (!problem_.sums) return;
    const Accumulator<Real> sums = problem_.sums.from(row * problem_.columns());
    sums.add_row(0, terms);
    if (is_zero(grad_color_in(terms))) return;
    for (int k = 1; k < problem_.scene.coefficients; ++k) {
      const Real basis = sh::basis_function<kDegree>(k, ray_.direction.unit);
      BACKLIT_UNROLL
      for (int i = 0; i < 3; ++i) {
        sums.add(kFeatureColumn + 3 * k + i, basis * terms[kFeatureColumn + i]);
      }
    }
  }

  BACKLIT_HD void add_surface(Crossing crossing, Real grad_t) {
    const bool leaves = crossing.is_exit();
    add_hit(crossing.id(), {}, {0, 0, leaves ? 0 : grad_t, leaves ? grad_t : 0});
  }

  /// Passes the gradient of the latest cut between segments to the surface that made it.
  BACKLIT_HD void move_cut(Real grad_t) {
    if (cut_.bits != kNoCut && grad_t != 0) {
      if (!source_.is_cached(cut_.id())) add_surface(cut_, grad_t);
      else if (cut_.is_exit()) source_.cached(cut_.id()).passage.grad_exit += grad_t;
      else source_.cached(cut_.id()).entry.grad_t += grad_t;
    }
    cut_ = {kNoCut};
  }

  BACKLIT_HD void store_gradients() const {
    const auto& [origins, directions, tmin, tmax] = problem_.grad_rays;
    const int64_t i = ray_.index;
    if (origins != nullptr && !problem_.rays.origin_per_view) store_row(origins, i, grad_origin_);
    if (directions != nullptr) store_row(directions, i, ray_.direction.backward(grad_direction_));
    if (tmin != nullptr) tmin[i] = problem_.rays.arrays.tmin[i] == ray_.tmin ? grad_tmin_ : 0;
    if (tmax != nullptr) tmax[i] = end_ == ray_.tmax ? grad_tmax_ : 0;
  }

  const Backward<Real>& problem_;
  const Ray<Real>& ray_;
  Source& source_;
  Open open_;
  IntegralAdjoint<Real, Moments> integral_;
  Real end_;
  State at_start_{};  // At an entry that the start of the pass cuts off.
  State cached_entry_{};
  bool is_last_pass_ = false;
  Crossing cut_{kNoCut};
  Vec3<Real> grad_origin_{}, grad_direction_{};
  Real grad_tmin_ = 0, grad_tmax_ = 0;
};

/// The rest of a source that caches neither materials nor states.
template <class Real, class Source>
struct CachesNothing {
  template <class Body>
  BACKLIT_HD void with_materials(const Body& body) const {
    body([&](uint32_t id) { return static_cast<const Source&>(*this).material(id); });
  }

  static BACKLIT_HD bool is_cached(uint32_t /*id*/) { return false; }
  BACKLIT_HD CachedHit<Real>& cached(uint32_t /*id*/) { return unused_; }

  /// Looks up the primitives that hold the end of the pass.
  template <class Adjoint>
  BACKLIT_HD void settle(Adjoint& adjoint, Pass<Real> pass, bool ends_inside) {
    if (!Source::Team::any(ends_inside)) return;
    if (!ends_inside) pass.stop = -kInfinity<Real>;
    auto& source = static_cast<Source&>(*this);
    AtStop<Adjoint> visitor{adjoint, pass};
    source.restart();
    source.feed(visitor);
  }

 private:
  template <class Adjoint>
  struct AtStop {
    Adjoint& adjoint;
    Pass<Real> pass;

    [[nodiscard]] BACKLIT_HD Real start() const { return pass.stop; }
    [[nodiscard]] BACKLIT_HD Real horizon() const { return pass.stop; }
    static BACKLIT_HD int room() { return kEndlessRoom; }

    BACKLIT_HD void visit(const Hit<Real>& hit) {
      if (pass.meets(hit) && !pass.has_exit(hit)) adjoint.cut_off(hit.id);
    }
  };

  CachedHit<Real> unused_{};
};

/// Integrates one ray by itself.
template <class Moments, class Real, class Source>
BACKLIT_HD void integrate(const Forward<Real>& problem, const Ray<Real>& ray, Source& source) {
  typename CpuEventQueue<Real>::Storage events;
  CpuEventQueue<Real> queue(events);
  RayIntegral<Real, Moments, Source>(problem, ray, source).run(queue);
}

template <class Moments, class Real, class Source>
BACKLIT_HD void integrate(const Backward<Real>& problem, const Ray<Real>& ray, Source& source) {
  using Open = OpenHits<Real, CpuEventQueue<Real>::kCapacity>;
  typename CpuEventQueue<Real>::Storage events;
  typename Open::Storage entries;
  CpuEventQueue<Real> queue(events);
  RayAdjoint<Real, Moments, Source, Open>(problem, ray, source, Open(entries)).run(queue);
}

}  // namespace backlit::ellipsoids
