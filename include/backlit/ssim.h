// Structural similarity (Wang et al. 2004), the usual loss for fitting scenes to photographs.
#pragma once

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit {

/// Compares two batches of pictures, with values from 0 to 1, in every Gaussian window that fits.
/// A window has a deviation of 1.5 pixels and a side S of 11, or of H or W if that is less.
///
///     image, reference   [N, H, W, C]
///     similarity         [N, H - S + 1, W - S + 1, C]
///     partials           [N, H - S + 1, W - S + 1, C, 4]   optional; the adjoint needs them
void ssim(const Context& context, const Array& image, const Array& reference,
          const MutableArray& similarity, const MutableArray& partials);

/// Either gradient may be left out.
void ssim_backward(const Context& context, const Array& image, const Array& reference,
                   const Array& partials, const Array& grad_similarity,
                   const MutableArray& grad_image, const MutableArray& grad_reference);

}  // namespace backlit
