// The loss and the optimiser of a fit. The floating-point arrays of a call are all float32 or all
// float64.
#pragma once

#include <limits>
#include <span>

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit {

/// The side of the comparison that gets gradients.
template <class A>
struct RenderedArrays {
  A color;    ///< [N, H, W, C], premultiplied.
  A opacity;  ///< Optional, [N, H, W]: 1 if left out.
  A gains;    ///< Optional, [N, C]: each photo's exposure and white balance, as factors on `color`.
};

struct PhotometricTarget {
  Array color;       ///< [N, H, W, C], premultiplied.
  Array opacity;     ///< Optional, [N, H, W]: 1 if left out.
  Array background;  ///< Optional, [N, C]: what is put behind both pictures.
  Array mask;        ///< Optional, [N, H, W]: multiplies both, so that 0 leaves a pixel out.
  double ssim_weight = 0.2;
};

/// (1 - ssim_weight) L1 + ssim_weight (1 - SSIM), as means over pixels and over the windows of
/// backlit/ssim.h.
///
///     loss       []
///     partials   [N, C, H - S + 1, W - S + 1, 3]   optional; the adjoint needs them
void photometric_loss(const Context& context, const RenderedArrays<Array>& rendered,
                      const PhotometricTarget& target, const MutableArray& loss,
                      const MutableArray& partials);

void photometric_loss_backward(const Context& context, const RenderedArrays<Array>& rendered,
                               const PhotometricTarget& target, const Array& partials,
                               const Array& grad_loss,
                               const RenderedArrays<MutableArray>& grad_rendered);

/// One tensor, flattened to [E]. Its values and moments are updated in place.
struct AdamParameter {
  MutableArray values, means, squares;
  Array grads;
  /// Optional, [C], where C divides E: factors on the rate for the columns of each row. A column
  /// whose factor is zero is left as it is, moments and all.
  Array rate_scales;
  double rate = 1e-3;
  int step = 1;  ///< The number of this update, from 1.
  /// The values are clamped to these after the update.
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
};

struct AdamOptions {
  double beta1 = 0.9, beta2 = 0.999, eps = 1e-15;
};

/// A step of Adam (Kingma and Ba 2015). On CUDA, every eight parameters take one launch.
void adam_step(const Context& context, std::span<const AdamParameter> parameters,
               const AdamOptions& options);

}  // namespace backlit
