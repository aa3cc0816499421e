// The element-wise passes that end a summation.
#pragma once

#include "core/accumulator.h"
#include "core/backend.h"
#include "core/storage.h"

namespace backlit {

template <class Real>
struct TotalFixedPoint {
  Accumulator<Real> accumulator;

  BACKLIT_HD void operator()(int64_t i) const {
    using Fixed = FixedPoint<Real>;
    const uint32_t magnitude = accumulator.magnitudes[i];
    accumulator.sums[i] =
        magnitude != 0 ? Fixed::total(accumulator.limbs + i * Fixed::kLimbs, magnitude) : 0;
  }
};

/// For sums that were not made in their array: adds up the copies, and rounds to the array's type.
template <class Real>
struct StoreSums {
  Accumulator<Real> accumulator;
  void* array;
  Dtype dtype;

  BACKLIT_HD void operator()(int64_t i) const {
    Real sum = 0;
    for (int copy = 0; copy <= accumulator.copy_mask; ++copy) {
      sum += accumulator.sums[i + int64_t{copy} * accumulator.copy_stride];
    }
    if (dtype == Dtype::Float16)
      static_cast<uint16_t*>(array)[i] = to_float16(static_cast<float>(sum));
    else if (dtype == Dtype::BFloat16)
      static_cast<uint16_t*>(array)[i] = to_bfloat16(static_cast<float>(sum));
    else static_cast<Real*>(array)[i] = sum;
  }
};

template <class Pass>
void run_summation_pass(const Cuda& cuda, int64_t count, const Pass& pass);

}  // namespace backlit
