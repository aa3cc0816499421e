#pragma once

#include "remesh/surface.h"

namespace backlit::remesh {

/// Collapses edges until at most `goal` triangles are left, or none can be. Points keep their
/// numbers, and a triangle that is gone becomes -1s.
void decimate(Surface& surface, int64_t goal);

}  // namespace backlit::remesh
