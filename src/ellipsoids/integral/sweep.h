// Sweeps a ray through its surfaces in order of distance, in bounded memory and with no limit on
// their number.
//
// A source finds hits in any order, and knows a frontier: a distance before which it will find no
// more. Events wait in a queue until the frontier passes them. If the queue fills up, its farthest
// events are dropped and the horizon is pulled in to the first of them; on reaching the horizon,
// the sweep asks the source to start again from there. Each such pass rebuilds the medium from the
// primitives that hold its starting point, so any number of events may tie, there or elsewhere.
//
// A source has
//     Team                    whose `any(bool)` keeps a group of rays in step
//     restart()
//     feed(visitor)           calls `visitor.visit(hit)` until `visitor.needs_sort()` or nothing is
//                             left that reaches [start, horizon); returns the frontier
//     row(id), frame(id), material(id)      about a hit that it has reported
// and a sink has
//     begin(t)                at the first point where there is matter
//     advance(from, to, medium)              returns whether the ray goes on
//     start_inside(material)  for an entry that tmin clips
//     cross(crossing, material)              for any other surface
#pragma once

#include "ellipsoids/integral/event_queue.h"
#include "ellipsoids/integral/segment.h"
#include "ellipsoids/shape.h"

namespace backlit::ellipsoids {

/// A candidate, tested. The source has moved its ends into the bounds that it culls by, so that
/// rounding can neither put one before the frontier nor hide one from a later pass.
template <class Real>
struct Hit {
  uint32_t id;
  const UnitSphereFrame<Real>& frame;
  const Chord<Real>& chord;
  Real entry, exit;

  /// For a source that knows that no ray enters between its origin and `nearest`.
  static BACKLIT_HD Hit beyond(Real nearest, uint32_t id, const UnitSphereFrame<Real>& frame,
                               const Chord<Real>& chord) {
    const Real entry = chord.exit() > 0 ? max(chord.entry(), nearest) : kInfinity<Real>;
    return {id, frame, chord, entry, max(chord.exit(), nearest)};
  }

  [[nodiscard]] BACKLIT_HD bool overlaps(Real tmin, Real tmax) const {
    return chord && entry < tmax && exit > tmin;
  }
};

struct SingleRay {
  static BACKLIT_HD bool any(bool vote) { return vote; }
};

template <class Real, class Source, class Queue, class Sink>
class Sweep {
 public:
  BACKLIT_HD Sweep(Source& source, Queue& queue, Sink& sink, Real tmin, Real tmax)
      : source_(source), queue_(queue), sink_(sink), tmin_(tmin), start_(tmin), end_(tmax) {}

  BACKLIT_HD void run() {
    using Team = typename Source::Team;
    while (Team::any(start_ < end_)) {
      begin_pass();
      do {
        const Real frontier = source_.feed(*this);
        queue_.sort();
        cross_before(frontier);
      } while (Team::any(horizon_ != kIdle));
    }
  }

  /// Where the ray ended, and whether any primitive holds that point.
  [[nodiscard]] BACKLIT_HD Real end() const { return end_; }
  [[nodiscard]] BACKLIT_HD bool ended_inside() const { return !medium_.is_empty(); }

  // What the source sees of us.
  [[nodiscard]] BACKLIT_HD Real start() const { return start_; }
  [[nodiscard]] BACKLIT_HD Real horizon() const { return horizon_; }
  [[nodiscard]] BACKLIT_HD bool needs_sort() const { return queue_.needs_sort(); }

  BACKLIT_HD void visit(const Hit<Real>& hit) {
    if (!hit.chord || !(hit.entry < horizon_)) return;
    if (hit.entry > start_) queue_.push(hit.entry, Crossing::entry(hit.id));
    else if (hit.exit >= start_ && hit.exit > tmin_) start_within(hit);
    if (hit.exit > start_ && hit.exit < horizon_) queue_.push(hit.exit, Crossing::exit(hit.id));
  }

 private:
  /// The horizon of a ray that only waits for its team.
  static constexpr Real kIdle = -kInfinity<Real>;

  BACKLIT_HD void begin_pass() {
    source_.restart();
    if (!(start_ < end_)) return;
    horizon_ = end_;
    medium_ = {};
  }

  /// A primitive holds the point where this pass starts. Surfaces just there belong to this pass.
  BACKLIT_HD void start_within(const Hit<Real>& hit) {
    const Material<Real> material = source_.material(hit.id);
    begin_at(start_);
    if (hit.exit > start_) medium_.add(material, 1);
    if (start_ == tmin_) return sink_.start_inside(material);
    const uint32_t first = Crossing::entry(hit.id).bits + (hit.entry == start_ ? 0 : 1);
    const uint32_t last = Crossing::exit(hit.id).bits - (hit.exit == start_ ? 0 : 1);
    for (uint32_t bits = first; bits <= last; ++bits) sink_.cross({bits}, material);
  }

  BACKLIT_HD void begin_at(Real t) {
    if (now_ != kIdle) return;
    sink_.begin(t);
    now_ = t;
  }

  /// Crosses the events that nothing still to be found can precede, and ends the pass if that is
  /// all of them.
  BACKLIT_HD void cross_before(Real frontier) {
    if (horizon_ == kIdle) return;
    const bool is_last = frontier >= horizon_;
    const Real limit = min(frontier, horizon_);
    Real t = queue_.nearest();
    if (t < limit) begin_at(t);
    for (; t < limit; t = queue_.nearest()) {
      const Crossing crossing = queue_.pop();
      const Material<Real> material = source_.material(crossing.id());
      if (!advance_to(t)) return end_pass(t);
      medium_.add(material, crossing.is_exit() ? -1 : 1);
      sink_.cross(crossing, material);
    }
    if (!is_last) {
      horizon_ = min(queue_.trim(), horizon_);
      return;
    }
    // The empty space after the last surface may be endless.
    if (horizon_ < end_ || !medium_.is_empty()) {
      begin_at(horizon_);
      advance_to(horizon_);
    }
    end_pass(horizon_);
  }

  BACKLIT_HD bool advance_to(Real t) {
    const bool goes_on = sink_.advance(now_, t, medium_);
    now_ = t;
    if (!goes_on) end_ = t;
    return goes_on;
  }

  BACKLIT_HD void end_pass(Real t) {
    start_ = t;
    horizon_ = kIdle;
    queue_.clear();
  }

  Source& source_;
  Queue& queue_;
  Sink& sink_;
  Medium<Real> medium_;
  Real tmin_;
  Real start_, horizon_ = kIdle;  // This pass crosses the events in [start, horizon).
  Real now_ = kIdle;              // How far the sink has come.
  Real end_;
};

}  // namespace backlit::ellipsoids
