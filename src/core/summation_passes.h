// The element-wise passes that end a summation.
#pragma once

#include "core/accumulator.h"
#include "core/backend.h"
#include "core/storage.h"

namespace backlit {

template <class Real>
struct AddFixedPointTotals {
  Accumulator<Real> accumulator;

  BACKLIT_HD void operator()(int64_t i) const {
    using Fixed = FixedPoint<Real>;
    const uint32_t magnitude = accumulator.magnitudes[i];
    if (magnitude == 0) return;
    accumulator.sums[i] += Fixed::total(accumulator.limbs + i * Fixed::kLimbs, magnitude);
  }
};

template <class Real>
struct NarrowSums {
  const Real* sums;
  uint16_t* narrowed;
  bool bfloat;

  BACKLIT_HD void operator()(int64_t i) const {
    const auto sum = static_cast<float>(sums[i]);
    narrowed[i] = bfloat ? to_bfloat16(sum) : to_float16(sum);
  }
};

template <class Pass>
void run_summation_pass(const Cuda& cuda, int64_t count, const Pass& pass);

}  // namespace backlit
