// Turning a mesh into an asset: fewer triangles, and texture coordinates. Both run on the CPU only,
// give the same result on any number of threads, and have no adjoint.
//
// `vertices` is float64 [V, 3] and finite, and `triangles` int32 [T, 3]. Triangles are neighbours
// where they share vertices, so weld the mesh first.
#pragma once

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit {

/// Collapses edges until at most `goal` triangles are left, or no more can go without changing the
/// topology or folding the surface.
///
///     moved   float64 [V, 3]
///     kept    int32 [T, 3]     rows of `moved`, or -1s for a triangle that is gone
void decimate(const Context& context, const Array& vertices, const Array& triangles,
              std::int64_t goal, const MutableArray& moved, const MutableArray& kept);

struct AtlasOptions {
  int width = 1024;  ///< In texels. The height follows, and is about the same.
  int padding = 1;   ///< The texels that each chart has to itself, all round.
};

/// Cuts the surface into charts, flattens them, and packs them without overlap.
///
///     uv             float64 [3 T, 2]   from 0 to 1; rows that are not used are zero
///     uv_triangles   int32 [T, 3]       rows of `uv`
///     charts         int32 [T]          each triangle's chart
///     height         int32 [1]          in texels
void unwrap(const Context& context, const Array& vertices, const Array& triangles,
            const AtlasOptions& options, const MutableArray& uv, const MutableArray& uv_triangles,
            const MutableArray& charts, const MutableArray& height);

}  // namespace backlit
