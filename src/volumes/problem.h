// The work that the operators hand to a back end.
#pragma once

#include "backlit/volumes.h"
#include "core/accumulator.h"
#include "volumes/march/additive.h"
#include "volumes/march/composite.h"

namespace backlit::volumes {

template <class FieldType>
struct Scene {
  using Real = typename FieldType::Real;

  Rays<Real> rays;
  BoxSet<Real> first_set;
  bool shared_boxes;  ///< All views see the first set.
  FieldType field;
  Absorption<Real> absorption;
  Real run_reach;  ///< See march/additive.h.

  [[nodiscard]] BACKLIT_HD BoxSet<Real> boxes_of(int64_t view) const {
    return first_set.nth(shared_boxes ? 0 : view);
  }

  /// Whether spans may be summed in runs. It is known at compile time where they may not.
  [[nodiscard]] BACKLIT_HD Real reach() const {
    return FieldType::kWarped || !std::is_same_v<Real, float> ? 0 : run_reach;
  }
};

template <class Real>
struct Adjoint {
  Image<Real> image;
  const Real* grad_rgba;
  const Real* grad_depth;

  Real* grad_origins;
  Real* grad_directions;
  Real* grad_ranges;
  Accumulator<Real> grad_boxes;  ///< Rows of `BoxGradient`.
  Accumulator<Real> grad_templates;
  Accumulator<Real> grad_warps;  ///< Rows of four.

  bool wants_rays;

  /// Whether anything asked for depends on where the samples fall in the templates.
  bool wants_position;
};

template <class FieldType, class Real>
void march(Cpu& cpu, const Scene<FieldType>& scene, const Image<Real>& image);
template <class FieldType, class Real>
void march(Cuda& cuda, const Scene<FieldType>& scene, const Image<Real>& image);

template <class FieldType, class Real>
void march_backward(Cpu& cpu, const Scene<FieldType>& scene, const Adjoint<Real>& adjoint);
template <class FieldType, class Real>
void march_backward(Cuda& cuda, const Scene<FieldType>& scene, const Adjoint<Real>& adjoint);

template <class FieldType, class Real>
void visibility(Cpu& cpu, const Scene<FieldType>& scene, const Accumulator<Real>& sums);
template <class FieldType, class Real>
void visibility(Cuda& cuda, const Scene<FieldType>& scene, const Accumulator<Real>& sums);

/// Applies a macro to each kind of field, as its reader and whether it is warped.
#define BACKLIT_FOR_EACH_FIELD(APPLY) \
  APPLY(FullReader<float>, false)     \
  APPLY(FullReader<float>, true)      \
  APPLY(FullReader<double>, false)    \
  APPLY(FullReader<double>, true)     \
  APPLY(HalfReader, false)            \
  APPLY(HalfReader, true)

}  // namespace backlit::volumes
