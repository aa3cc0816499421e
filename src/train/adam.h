// A step of Adam (Kingma and Ba 2015) on several tensors at once, in place.
#pragma once

#include "core/backend.h"
#include "core/vec.h"

namespace backlit::train {

inline constexpr int kMaxAdamTensors = 8;

template <class Real>
struct AdamTensor {
  Real *values, *means, *squares;
  const Real* grads;
  const Real* rate_scales;  ///< One for each column, or null.
  int64_t count, columns;

  Real mean_share, square_share;  ///< 1 - β, rounded only after the subtraction.
  Real rate, eps;                 ///< With the corrections for the moments' bias folded in.
  Real low, high;

  BACKLIT_HD void update(Real grad, Real rate_scale, Real& value, Real& mean, Real& square) const {
    mean = without_denormals(mean + mean_share * (grad - mean));
    square = without_denormals(square + square_share * (grad * grad - square));
    const Real moved = value - rate * rate_scale * mean / (sqrt(square) + eps);
    value = moved < low ? low : moved > high ? high : moved;  // Unlike `clamp`, this keeps a NaN.
  }

 private:
  /// The moments of what no picture shows decay for ever, and denormals are slow on a CPU.
  static BACKLIT_HD Real without_denormals(Real x) {
    return abs(x) < std::numeric_limits<Real>::min() ? 0 : x;
  }
};

template <class Real>
struct AdamStep {
  AdamTensor<Real> tensors[kMaxAdamTensors];
};

template <class Real>
void run_adam(Cpu& cpu, const AdamStep<Real>& step);
template <class Real>
void run_adam(Cuda& cuda, const AdamStep<Real>& step);

}  // namespace backlit::train
