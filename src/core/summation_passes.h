// The element-wise passes that end a summation.
#pragma once

#include "core/accumulator.h"
#include "core/backend.h"
#include "core/storage.h"

namespace backlit {

/// Takes four sums, a quarter of the array apart, to have more loads in flight.
template <class Real>
struct TotalFixedPoint {
  Accumulator<Real> accumulator;
  int64_t count;

  BACKLIT_HD void operator()(int64_t first) const {
    using Fixed = FixedPoint<Real>;
    const int64_t quarter = divide_up(count, 4);
    Vec4<Real> magnitudes{};
    Vec4<Real> totals{};
    BACKLIT_UNROLL
    for (int k = 0; k < 4; ++k) {
      const int64_t i = first + k * quarter;
      if (i < count) magnitudes[k] = accumulator.sums[i];
    }
    BACKLIT_UNROLL
    for (int k = 0; k < 4; ++k) {
      const int64_t i = first + k * quarter;
      if (magnitudes[k] != 0)
        totals[k] = Fixed::total(accumulator.limbs + i * Fixed::kLimbs, magnitudes[k]);
    }
    BACKLIT_UNROLL
    for (int k = 0; k < 4; ++k) {
      if (magnitudes[k] != 0) accumulator.sums[first + k * quarter] = totals[k];
    }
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
