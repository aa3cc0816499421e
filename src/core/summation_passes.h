// The element-wise passes that end a summation.
#pragma once

#include "core/accumulator.h"
#include "core/backend.h"
#include "core/storage.h"

namespace backlit {

template <class Real>
struct FinishSums {
  Accumulator<Real> accumulator;
  uint16_t* narrowed;  ///< Where the result goes if it is of 16 bits.
  bool bfloat;

  BACKLIT_HD void operator()(int64_t i) const {
    using Fixed = FixedPoint<Real>;
    if (accumulator.mode == SumMode::Fixed && accumulator.magnitudes[i] != 0) {
      accumulator.sums[i] +=
          Fixed::total(accumulator.limbs + i * Fixed::kLimbs, accumulator.magnitudes[i]);
    }
    if (narrowed != nullptr) {
      const auto sum = static_cast<float>(accumulator.sums[i]);
      narrowed[i] = bfloat ? to_bfloat16(sum) : to_float16(sum);
    }
  }
};

template <class Real>
void finish_sums(const Cuda& cuda, int64_t count, const FinishSums<Real>& pass);

}  // namespace backlit
