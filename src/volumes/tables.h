// The arguments that the marching operators share.
#pragma once

#include "backlit/volumes.h"
#include "core/checks.h"

namespace backlit::volumes {

/// Binds N, H and W of the rays, M and K of the boxes, and Dz, Dy and Dx of their templates.
void declare_scene(Table& t, const MarchInputs& inputs, const MarchOptions& options,
                   const MarchGradients& grad);

void validate_scene(const Checks& check, const MarchInputs& inputs);

/// The limit of M times K.
void declare_box_count(Table& t);

}  // namespace backlit::volumes
