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
//     Team                    whose `any(bool)` and `count(bool)` keep a group of rays in step
//     restart()
//     feed(visitor)           calls `visitor.visit(hit)` while it has `room()` and anything is
//                             left that reaches [start, horizon); returns the frontier
//     row(id), frame(id), material(id)      about a hit that it has reported
//     with_materials(body)    calls `body` with a function that does what `material` does
// and a sink has
//     kChannels, channels(color)             what it wants the medium to sum
//     kUnrolled               1 if its code leaves a GPU's instruction cache no room, or else 2
//     begin(t)                at the first point where there is matter
//     expect(crossing)        before the segment that ends there
//     advance(from, to, medium)              returns whether the ray goes on
//     start_within(id)        for a hit that holds the start of a pass
//     start_inside(material)  then, if that is tmin
//     cross_at_start(crossing, material)     for a surface just where a later pass starts
//     cross(crossing, material)              for any other
//     is_full()               whether the pass should end as soon as it can
//     end_pass(pass, ends_inside)            which the team calls together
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
  bool exists;  ///< The ends mean nothing unless it does.
  Real entry, exit;

  /// For a source that knows that no ray enters between its origin and `nearest`.
  static BACKLIT_HD Hit beyond(Real nearest, uint32_t id, const UnitSphereFrame<Real>& frame,
                               const Chord<Real>& chord) {
    const bool exists = bool(chord) & (chord.exit() > 0);
    return {id, frame, chord, exists, max(chord.entry(), nearest), max(chord.exit(), nearest)};
  }
};

/// The stretch [start, stop) of a ray that begins at `tmin`.
template <class Real>
struct Pass {
  Real tmin, start, stop;

  [[nodiscard]] BACKLIT_HD bool meets(const Hit<Real>& hit) const {
    return hit.exists & (hit.entry < stop) & (hit.exit >= start) & (hit.exit > tmin);
  }

  /// Whether the ray crossed that end of a hit that it meets.
  [[nodiscard]] BACKLIT_HD bool has_entry(const Hit<Real>& hit) const {
    return (hit.entry >= start) & (hit.entry > tmin);
  }
  [[nodiscard]] BACKLIT_HD bool has_exit(const Hit<Real>& hit) const { return hit.exit < stop; }
};

/// The room of a visitor that keeps no queue.
inline constexpr int kEndlessRoom = 1 << 30;

struct SingleRay {
  static BACKLIT_HD bool any(bool vote) { return vote; }
  static BACKLIT_HD int count(bool vote) { return vote ? 1 : 0; }
};

template <class Real, class Source, class Queue, class Sink>
class Sweep {
 public:
  BACKLIT_HD Sweep(Source& source, Queue& queue, Sink& sink, Real tmin, Real tmax)
      : source_(source), queue_(queue), sink_(sink), tmin_(tmin), start_(tmin), end_(tmax) {}

  BACKLIT_HD void run() {
    using Team = typename Source::Team;
    while (Team::any(start_ < end_)) {
      const Real start = start_;
      begin_pass();
      do {
        const Real frontier = source_.feed(*this);
        queue_.template sort<Sink::kUnrolled>();
        cross_before(frontier);
      } while (Team::any(horizon_ != kIdle));
      const bool took_part = start_ > start;
      sink_.end_pass({tmin_, start, took_part ? start_ : kIdle}, took_part && !medium_.is_empty());
    }
  }

  /// Where the ray ended.
  [[nodiscard]] BACKLIT_HD Real end() const { return end_; }

  // What the source sees of us.
  [[nodiscard]] BACKLIT_HD Real start() const { return start_; }
  [[nodiscard]] BACKLIT_HD Real horizon() const { return horizon_; }
  [[nodiscard]] BACKLIT_HD int room() const { return queue_.room(); }

  /// The exit goes in first, so that it is crossed last even if the two tie.
  BACKLIT_HD void visit(const Hit<Real>& hit) {
    const bool near = hit.exists & (hit.entry < horizon_);
    const bool enters = hit.entry > start_;
    if (near & (hit.exit > start_) & (hit.exit < horizon_)) {
      queue_.push(hit.exit, Crossing::exit(hit.id));
    }
    if (near & enters) queue_.push(hit.entry, Crossing::entry(hit.id));
    if (near & !enters) [[unlikely]] {
      if (hit.exit >= start_ && hit.exit > tmin_) start_within(hit);
    }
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
    if (hit.exit > start_) medium_.add(material.density, sink_.channels(material.color));
    sink_.start_within(hit.id);
    if (start_ == tmin_) return sink_.start_inside(material);
    const uint32_t first = Crossing::entry(hit.id).bits + (hit.entry == start_ ? 0 : 1);
    const uint32_t last = Crossing::exit(hit.id).bits - (hit.exit == start_ ? 0 : 1);
    for (uint32_t bits = first; bits <= last; ++bits) sink_.cross_at_start({bits}, material);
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
    const Real limit = min(frontier, horizon_);
    Real t = queue_.nearest();
    if (t < limit) begin_at(t);
    bool goes_on = true;
    source_.with_materials([&](const auto& material_of) {
      BACKLIT_UNROLL_BY(Sink::kUnrolled)
      for (; (t < limit) & goes_on; t = queue_.nearest()) {
        if (sink_.is_full() && t > now_) [[unlikely]]
          break;
        const Crossing crossing = queue_.pop();
        sink_.expect(crossing);
        const Material<Real> material = material_of(crossing.id());
        goes_on = sink_.advance(now_, t, medium_);
        now_ = t;
        medium_.add(crossing.gain(material.density), sink_.channels(material.color));
        if (goes_on) sink_.cross(crossing, material);
      }
    });
    if (!goes_on) return end_pass(end_ = now_);
    if (t < limit) horizon_ = t;  // The sink is full.
    if (frontier < horizon_) {
      horizon_ = min(queue_.trim(), horizon_);
      return;
    }
    // The empty space after the last surface may be endless.
    if (horizon_ < end_ || !medium_.is_empty()) {
      begin_at(horizon_);
      if (!sink_.advance(now_, horizon_, medium_)) end_ = horizon_;
      now_ = horizon_;
    }
    end_pass(horizon_);
  }

  BACKLIT_HD void end_pass(Real t) {
    start_ = t;
    horizon_ = kIdle;
    queue_.clear();
  }

  Source& source_;
  Queue& queue_;
  Sink& sink_;
  Medium<Real, Sink::kChannels> medium_;
  Real tmin_;
  Real start_, horizon_ = kIdle;  // This pass crosses the events in [start, horizon).
  Real now_ = kIdle;              // How far the sink has come.
  Real end_;
};

}  // namespace backlit::ellipsoids
