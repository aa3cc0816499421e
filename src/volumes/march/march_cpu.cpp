// The CPU schedule: each ray lists the boxes that it meets, and sweeps the list.
#include <utility>
#include <vector>

#include "core/parallel.h"
#include "volumes/march/march.h"

namespace backlit::volumes {
namespace {

/// Few enough to balance threads over a small image.
constexpr int64_t kRaysPerTask = 64;

struct Hit {
  Steps steps;
  int32_t rank, index;
  int32_t place = 0;  ///< In the ray's list.
};

template <class Real>
class Sweep {
 public:
  /// Lists the boxes along a ray.
  void start(const BoxSet<Real>& set, const Ray<Real>& ray) {
    hits_.clear();
    if (!ray.steps.any()) return;
    traverse_near_first(set.nodes, SlabRay(ray.origin, ray.direction), ray.time(ray.steps.begin),
                        ray.time(ray.steps.end), [&](int32_t index, Real) {
                          const Steps steps = ray.steps_near(set[index], ray.steps);
                          if (steps.any()) hits_.push_back({steps, set.rank_of(index), index});
                        });
    std::ranges::sort(hits_, {}, [](const Hit& hit) { return hit.steps.begin; });
    active_.clear();
    next_ = 0;
  }

  [[nodiscard]] const std::vector<Hit>& hits() const { return hits_; }

  /// Moves the ray over any gap, and returns by rank the boxes that its next `count` steps may
  /// meet. There are none only once it has passed them all.
  const std::vector<Hit>& advance(Ray<Real>& ray, int32_t count) {
    int32_t& step = ray.steps.begin;
    std::erase_if(active_, [&](const Hit& hit) { return hit.steps.end <= step; });
    if (active_.empty() && next_ < hits_.size()) step = max(step, hits_[next_].steps.begin);
    for (; next_ < hits_.size() && hits_[next_].steps.begin < step + count; ++next_) {
      active_.emplace_back(hits_[next_]).place = static_cast<int32_t>(next_);
      sorted_ = false;
    }
    if (!std::exchange(sorted_, true)) std::ranges::sort(active_, {}, &Hit::rank);
    return active_;
  }

  /// Calls `visit(at, hit)` for the ray's remaining samples in order. It may end the ray.
  template <class Visitor>
  void for_each_sample(const BoxSet<Real>& set, Ray<Real>& ray, const Visitor& visit) {
    if (hits_.empty()) return;
    Ray<Real> cursor = ray;
    for (int32_t& step = cursor.steps.begin; step < ray.steps.end; ++step) {
      if (advance(cursor, 1).empty()) return;
      const Vec3<Real> point = ray.point(step);
      for (const Hit& hit : active_) {
        const Vec3<Real> y = set[hit.index].local(point);
        if (step < ray.steps.end && is_inside(y)) {
          visit(Visit<Real>{{step, hit.rank}, set.id_of(hit.index), y}, hit);
        }
      }
    }
  }

 private:
  std::vector<Hit> hits_, active_;
  std::size_t next_ = 0;
  bool sorted_ = true;
};

/// Calls `body(index, set, ray, sweep)` for each ray. Each task has a copy of the body.
template <class FieldType, class Body>
void for_each_ray(const Cpu& cpu, const Scene<FieldType>& scene, const Body& body) {
  parallel_for(cpu, scene.rays.count(), kRaysPerTask, [&](int64_t begin, int64_t end) {
    const auto task = [&] {
      Body own = body;
      Sweep<typename FieldType::Real> sweep;
      for (int64_t index = begin; index < end; ++index) {
        const auto set = scene.boxes_of(index / (scene.rays.height * scene.rays.width));
        auto ray = scene.rays.load(index, set);
        own(index, set, ray, sweep);
      }
    };
    if constexpr (std::is_same_v<FieldType, Field<FullReader<float>, false>>) vectorized(task);
    else task();
  });
}

template <class FieldType, class Real>
void macro_step(const Scene<FieldType>& scene, const BoxSet<Real>& set, Ray<Real>& ray,
                Sweep<Real>& sweep, Compositor<Real>& compositor) {
  if (scene.reach() == 0 || sweep.hits().empty()) return;
  const int32_t length =
      MacroStepper<Real>::length_for(scene, ray.slope_in(set[sweep.hits()[0].index]));
  for (MacroStepper<Real> stepper(length); stepper.goes_on() && ray.steps.any();) {
    const std::vector<Hit>& boxes = sweep.advance(ray, length);
    if (boxes.empty()) return;
    const Steps steps = stepper.macro_step(ray, ray.steps.end);
    for (const Hit& hit : boxes) stepper.add(scene, set, hit.index, ray, steps);
    stepper.commit(steps, ray, compositor);
  }
}

template <class Real, int N>
void scatter(const Accumulator<Real>& sums, const VoxelGrid<Real>& grid, BoxId box,
             const NodeTerms<Real, N>& terms) {
  if (!sums) return;
  BACKLIT_UNROLL
  for (int c = 0; c < kCorners; ++c) {
    sums.add_row(grid.row(box, terms.stencil.node + grid.offset(c)),
                 terms.stencil.weight(c) * terms.terms);
  }
}

}  // namespace

template <class FieldType, class Real>
void march(Cpu& cpu, const Scene<FieldType>& scene, const Image<Real>& image) {
  for_each_ray(cpu, scene, [&](int64_t index, const auto& set, auto& ray, auto& sweep) {
    Compositor<Real> compositor;
    sweep.start(set, ray);
    macro_step(scene, set, ray, sweep, compositor);
    sweep.for_each_sample(
        set, ray, [&](const auto& at, const Hit&) { take_sample(scene, at, ray, compositor); });
    compositor.store(image, index);
  });
}

template <class FieldType, class Real>
void march_backward(Cpu& cpu, const Scene<FieldType>& scene, const Adjoint<Real>& adjoint) {
  const FieldType& field = scene.field;
  for_each_ray(
      cpu, scene,
      [&, spans = std::vector<SpanGradient<Real>>()](int64_t index, const auto& set, auto& ray,
                                                     auto& sweep) mutable {
        const Accumulator<Real> grad_boxes = adjoint.grad_boxes.for_this_thread();
        const Accumulator<Real> grad_templates = adjoint.grad_templates.for_this_thread();
        const Accumulator<Real> grad_warps = adjoint.grad_warps.for_this_thread();
        RayBackward backward(scene, scene.absorption, adjoint, index, ray);
        sweep.start(set, ray);

        const auto add_sample = [&](const Visit<Real>& at) {
          const SampleGradient<Real> gradient = backward.sample(at);
          scatter(grad_templates, field.template_grid, at.box, gradient.to_template);
          if constexpr (FieldType::kWarped)
            scatter(grad_warps, field.warp_grid, at.box, gradient.to_warp);
          return gradient.grad_y;
        };
        const auto add_span = [&](BoxId box, const SpanGradient<Real>& span) {
          const BoxGradient<Real> gradient = backward.split(set.batch[box], span);
          if (grad_boxes) grad_boxes.add_row(box, gradient);
        };

        if (scene.absorption.is_additive()) {
          for (const Hit& hit : sweep.hits()) {
            const BoxId box = set.id_of(hit.index);
            const BoxSpan<Real> span(
                ray, set[hit.index],
                {hit.steps.begin, min(hit.steps.end, backward.end_for(hit.rank))});
            if (!span.steps.any()) continue;
            SpanGradient<Real> sums{span.steps.begin};
            if (span.pays_in_runs(field.template_grid, scene.reach())) {
              sums = backward.runs(span, hit.rank, box, grad_templates);
            } else {
              for (int32_t i = 0; i < span.count(); ++i) {
                const auto offset = static_cast<Real>(i);
                sums.add(offset,
                         add_sample({{span.steps.begin + i, hit.rank}, box, span.at(offset)}));
              }
            }
            add_span(box, sums);
          }
        } else {
          spans.clear();
          for (const Hit& hit : sweep.hits()) spans.push_back({hit.steps.begin});
          sweep.for_each_sample(set, ray, [&](const Visit<Real>& at, const Hit& hit) {
            if (at.id.step >= backward.end_for(at.id.rank)) return;
            spans[hit.place].add(static_cast<Real>(at.id.step - hit.steps.begin), add_sample(at));
          });
          for (std::size_t i = 0; i < spans.size(); ++i)
            add_span(set.id_of(sweep.hits()[i].index), spans[i]);
        }
        backward.finish();
      });
}

template <class FieldType, class Real>
void visibility(Cpu& cpu, const Scene<FieldType>& scene, const Accumulator<Real>& sums) {
  for_each_ray(cpu, scene, [&](int64_t, const auto& set, auto& ray, auto& sweep) {
    Compositor<Real> compositor;
    sweep.start(set, ray);
    const Accumulator<Real> own = sums.for_this_thread();
    sweep.for_each_sample(set, ray, [&](const auto& at, const Hit&) {
      scatter(own, scene.field.template_grid, at.box, take_visibility(scene, at, ray, compositor));
    });
  });
}

#define BACKLIT_INSTANTIATE(...)                                          \
  template void march(Cpu&, const Scene<Field<__VA_ARGS__>>&,             \
                      const Image<Field<__VA_ARGS__>::Real>&);            \
  template void march_backward(Cpu&, const Scene<Field<__VA_ARGS__>>&,    \
                               const Adjoint<Field<__VA_ARGS__>::Real>&); \
  template void visibility(Cpu&, const Scene<Field<__VA_ARGS__>>&,        \
                           const Accumulator<Field<__VA_ARGS__>::Real>&);
BACKLIT_FOR_EACH_FIELD(BACKLIT_INSTANTIATE)

}  // namespace backlit::volumes
