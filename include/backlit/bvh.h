// Bounding volume hierarchies that a caller keeps. The operators for volumes and ellipsoids build
// their own unless they are given one, which saves the work where primitives move little or not at
// all.
#pragma once

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit {

/// Builds one tree for each of N sets of K primitives.
///
///     bounds   float32 [N, K, 2, 3]   least and greatest corner; left out if not finite
///     nodes    int32 [N, K, 16]       opaque, and to be passed on unchanged
void build_bvh(const Context& context, const Array& bounds, const MutableArray& nodes);

/// Fits the trees in `nodes` to new bounds. Results stay exact however far the primitives have
/// moved, but rays get slower. `refitted` may be `nodes` itself.
void refit_bvh(const Context& context, const Array& bounds, const Array& nodes,
               const MutableArray& refitted);

}  // namespace backlit
