// What the operators require of their arguments.
#pragma once

#include "backlit/volumes.h"
#include "core/checks.h"

namespace backlit::volumes {

void check_poses(Checks& check, const Array& positions, const Array& rotations,
                 const Array& scales);

void check_inputs(Checks& check, const MarchInputs& inputs, const MarchOptions& options);

void check_outputs(Checks& check, const MarchOutputs& outputs);

}  // namespace backlit::volumes
