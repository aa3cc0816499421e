// Where a ray's samples fall. Each is placed from its own number, so none drifts.
#pragma once

#include "volumes/field/box.h"

namespace backlit::volumes {

/// The steps begin, begin + 1, ..., end - 1.
struct alignas(8) Steps {
  int32_t begin, end;

  /// The whole numbers in a span that is not negative.
  template <class Real>
  static BACKLIT_HD Steps in(const Interval<Real>& span) {
    if (!span.hit()) return {0, 0};
    return {static_cast<int32_t>(ceil(span.enter)), static_cast<int32_t>(span.exit) + 1};
  }

  [[nodiscard]] BACKLIT_HD bool any() const { return begin < end; }
};

template <class Real>
struct Ray {
  Vec3<Real> origin, direction;
  Real start, step;
  Steps steps;     ///< Those that are still to be taken. The rest meet no box.
  int32_t last;    ///< The step that tmax cuts short, or -1.
  Real last_step;  ///< Its length.

  [[nodiscard]] BACKLIT_HD Real time(int32_t i) const {
    return start + static_cast<Real>(i) * step;
  }
  [[nodiscard]] BACKLIT_HD Vec3<Real> point(int32_t i) const {
    return origin + time(i) * direction;
  }
  [[nodiscard]] BACKLIT_HD Real length(int32_t i) const { return i == last ? last_step : step; }

  /// How far one step moves the ray in a box's own coordinates.
  [[nodiscard]] BACKLIT_HD Vec3<Real> slope_in(const Box<Real>& box) const {
    return box.local_vector(step * direction);
  }

  /// Those of `within` that may lie in the box.
  [[nodiscard]] BACKLIT_HD Steps steps_near(const Box<Real>& box, Steps within) const {
    const Interval<Real> span = clip_to_cube(box.local(point(within.begin)), slope_in(box), Real(0),
                                             static_cast<Real>(within.end - within.begin));
    const Steps steps = Steps::in(span);
    return {within.begin + steps.begin, min(within.begin + steps.end, within.end)};
  }

  /// Those of `within` that do.
  [[nodiscard]] BACKLIT_HD Steps steps_in(const Box<Real>& box, Steps within) const {
    Steps in = steps_near(box, within);
    while (in.any() && !is_inside(box.local(point(in.begin)))) ++in.begin;
    while (in.any() && !is_inside(box.local(point(in.end - 1)))) --in.end;
    return in;
  }
};

/// The points start + i * step, of which those in [enter, exit] matter.
struct Lattice {
  double start, step, steps_per_unit, enter, exit;
};

/// A ray takes at most this many steps through one box.
inline constexpr double kMaxStepsInBox = 0x1p18;

/// For a ray that is too long or too finely stepped to be numbered from tmin. Its lattice starts
/// anew at the first box, and if a box would take too many steps these are lengthened: the sums are
/// by then an integral, and no longer depend on the step.
template <class Real>
BACKLIT_HD_COLD Lattice fit_lattice(Vec3<Real> origin, Vec3<Real> direction, const Box<Real>* boxes,
                                    const BvhNode* nodes, Real tmin, Real tmax, double step) {
  constexpr double kMinStepsInBox = 0x1p12;
  constexpr double kMaxSteps = 0x1p29;

  double enter = kInfinity<double>;
  double exit = -kInfinity<double>;
  double longest = 0;
  double total = 0;
  bool endless = false;
  traverse_near_first(nodes, SlabRay(origin, direction), tmin, tmax, [&](int32_t index, Real) {
    const Box<Real>& box = boxes[index];
    const Interval<Real> span =
        clip_to_cube(box.local(origin), box.local_vector(direction), tmin, tmax);
    if (!span.hit()) return;
    const double length = static_cast<double>(span.exit) - span.enter;
    if (!(length < kNever<double> * 0x1p-20)) {
      endless = true;
      return;
    }
    enter = min<double>(enter, span.enter);
    exit = max<double>(exit, span.exit);
    longest = max(longest, length);
    total += length;
  });
  if (enter > exit) return {0, 1, 1, 0, -1};

  // A box that the ray never leaves is sampled for as long as there are others.
  if (endless) total += longest = exit - enter;
  if (longest > kMaxStepsInBox * step) step = min(total / kMaxStepsInBox, longest / kMinStepsInBox);
  step = max(step, (exit - enter) / kMaxSteps);
  const double start = is_finite(tmin) ? enter - std::fmod(enter - tmin, step) : enter;
  return {start, step, 1 / step, enter, exit};
}

/// The caller's arrays.
template <class Real>
struct Rays {
  const Real* origins;
  const Real* directions;
  const Real* ranges;
  Vec2<Real> range;  ///< Where there are no `ranges`.
  double step, steps_per_unit;
  bool whole_steps;
  int64_t views, height, width;

  [[nodiscard]] int64_t count() const { return views * height * width; }

  /// A ray that is not finite takes no steps.
  [[nodiscard]] BACKLIT_HD Ray<Real> load(int64_t index, const BoxSet<Real>& set) const {
    Ray<Real> ray{load_row<3>(origins, index), load_row<3>(directions, index)};
    const auto [tmin, tmax] = ranges != nullptr ? load_row<2>(ranges, index) : range;
    const double limit = tmax + (whole_steps ? 1e-5 : 0);
    if (set.count == 0 || !is_finite(ray.origin) || !is_finite(ray.direction) || !(tmin < limit)) {
      return {};
    }
    const Interval<Real> span = SlabRay(ray.origin, ray.direction)
                                    .clip(set.nodes[0].bounds[0], tmin, static_cast<Real>(limit));
    if (!span.hit()) return {};

    Lattice lattice{tmin, step, steps_per_unit, span.enter, span.exit};
    if (!((lattice.exit - tmin) * steps_per_unit < kMaxStepsInBox)) {
      lattice = fit_lattice(ray.origin, ray.direction, set.batch + set.offset, set.nodes, tmin,
                            static_cast<Real>(limit), step);
    }
    const auto steps_to = [&](double t) {
      return clamp((t - lattice.start) * lattice.steps_per_unit, -1.0, 0x1p30);
    };
    const double cut = steps_to(limit);
    const auto total = static_cast<int32_t>(ceil(cut));

    ray.start = static_cast<Real>(lattice.start);
    ray.step = static_cast<Real>(lattice.step);
    ray.steps = {max(static_cast<int32_t>(steps_to(lattice.enter)), 0),
                 min(static_cast<int32_t>(floor(steps_to(lattice.exit))) + 1, total)};
    ray.last = whole_steps ? -1 : total - 1;
    ray.last_step = static_cast<Real>((cut - (total - 1)) * lattice.step);
    return ray;
  }
};

}  // namespace backlit::volumes
