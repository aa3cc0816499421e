// Placing charts in a texture.
#pragma once

#include "backlit/remesh.h"
#include "remesh/charts.h"

namespace backlit::remesh {

/// Scales, turns and moves the charts' points into texels, and returns the atlas's height.
int64_t pack(const Cpu& cpu, std::vector<Chart>& charts, const AtlasOptions& options);

}  // namespace backlit::remesh
