// Where a ray's samples fall. Each is placed from its own number, so none drifts.
#pragma once

#include "core/arithmetic.h"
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

/// The points start + i * step. Steps are counted to twice the precision of a `Real`, since one
/// more or less would show.
template <class Real>
struct Lattice {
  struct Count {
    int32_t whole;  ///< Rounded up, and from -1 to 2^30.
    Real last;      ///< The share of the last of them that is taken.
  };

  CompensatedSum<Real> start, steps_per_unit;
  Real step;

  static BACKLIT_HD Lattice of(double start, double step) {
    return {CompensatedSum<Real>::of(start), CompensatedSum<Real>::of(1 / step),
            static_cast<Real>(step)};
  }

  [[nodiscard]] BACKLIT_HD Count steps_to(Real t, Real more = 0) const {
    CompensatedSum<Real> length{t, -start.low};
    length.add(-start.high);
    length.add(more);
    const Real rough = rounded_product(length.high, steps_per_unit.high);
    if (!(abs(rough) < Real(0x1p30))) return {rough > 0 ? 1 << 30 : -1, 1};
    const Real rest = std::fma(length.high, steps_per_unit.high, -rough) +
                      (length.high * steps_per_unit.low + length.low * steps_per_unit.high);
    const Real over = (rough - ceil(rough)) + rest;
    // A whole number stays one, whatever the rounding of `steps_per_unit`.
    const Real carry = ceil(over - abs(rough) * Real(0x1p-44));
    return {max(static_cast<int32_t>(ceil(rough)) + static_cast<int32_t>(carry), -1),
            over - carry + 1};
  }
};

/// A ray's lattice, and the stretch of it that matters.
template <class Real>
struct Course {
  Lattice<Real> lattice;
  Interval<Real> span;
};

/// A ray takes at most this many steps through one box.
inline constexpr double kMaxStepsInBox = 0x1p18;

/// For a ray that is too long or too finely stepped to be numbered from tmin. Its lattice starts
/// anew at the first box, and if a box would take too many steps these are lengthened: the sums are
/// by then an integral, and no longer depend on the step.
template <class Real>
BACKLIT_HD_COLD Course<Real> fit_lattice(Vec3<Real> origin, Vec3<Real> direction,
                                         const Box<Real>* boxes, const BvhNode* nodes, Real tmin,
                                         Real tmax, double step) {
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
  if (enter > exit) return {Lattice<Real>::of(0, 1), {0, -1}};

  // A box that the ray never leaves is sampled for as long as there are others.
  if (endless) total += longest = exit - enter;
  if (longest > kMaxStepsInBox * step) step = min(total / kMaxStepsInBox, longest / kMinStepsInBox);
  step = max(step, (exit - enter) / kMaxSteps);
  const double start = is_finite(tmin) ? enter - std::fmod(enter - tmin, step) : enter;
  return {Lattice<Real>::of(start, step), {static_cast<Real>(enter), static_cast<Real>(exit)}};
}

/// The caller's arrays.
template <class Real>
struct Rays {
  const Real* origins;
  const Real* directions;
  const Real* ranges;
  Vec2<Real> range;  ///< Where there are no `ranges`.
  double step;
  Lattice<Real> from_zero;
  bool whole_steps;
  int64_t views, height, width;

  [[nodiscard]] int64_t count() const { return views * height * width; }

  /// A ray that is not finite takes no steps.
  [[nodiscard]] BACKLIT_HD Ray<Real> load(int64_t index, const BoxSet<Real>& set) const {
    Ray<Real> ray{load_row<3>(origins, index), load_row<3>(directions, index)};
    const auto [tmin, tmax] = ranges != nullptr ? load_row<2>(ranges, index) : range;
    const Real slack = whole_steps ? Real(1e-5) : 0;
    if (set.count == 0 || !is_finite(ray.origin) || !is_finite(ray.direction) ||
        !(tmin - tmax < slack)) {
      return {};
    }
    const Aabb& all = set.nodes[0].bounds[0];
    Course<Real> course{from_zero,
                        SlabRay(ray.origin, ray.direction).clip(all, tmin, tmax + slack)};
    auto& [lattice, span] = course;
    if (!span.hit()) return {};

    lattice.start = {tmin, 0};
    if (!((span.exit - tmin) * lattice.steps_per_unit.high < Real(kMaxStepsInBox))) {
      course = fit_lattice(ray.origin, ray.direction, set.batch + set.offset, set.nodes, tmin,
                           tmax + slack, step);
    }
    const auto [total, last] = lattice.steps_to(tmax, slack);
    ray.start = lattice.start.high;
    ray.step = lattice.step;
    ray.steps = {max(lattice.steps_to(span.enter).whole - 1, 0),
                 min(lattice.steps_to(span.exit).whole + 1, total)};
    ray.last = whole_steps ? -1 : total - 1;
    ray.last_step = last * lattice.step;
    return ray;
  }
};

}  // namespace backlit::volumes
