// What the drop-in for MVP needs besides `march_volumes`, under MVP's names and in its layouts.
#pragma once

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit::mvp {

struct Cameras {
  Array viewpos;      ///< [N, 3]
  Array viewrot;      ///< [N, 3, 3], from the world to right, down and forward.
  Array focal;        ///< [N, 2]
  Array princpt;      ///< [N, 2]
  Array pixelcoords;  ///< Optional [N, H, W, 2]; without it, each pixel's column and row.
};

/// Rays [N, H, W, 3] in units of `volradius`, and their range [N, H, W, 2] in the cube [-1, 1]^3.
void compute_raydirs(const Context& context, const Cameras& cameras, double volradius,
                     const MutableArray& raypos, const MutableArray& raydir,
                     const MutableArray& tminmax);

// MVP's wrappers build a tree over K boxes with these. It has 2 K - 1 nodes, the last K of them
// leaves. Indices are int32, and numbers float32.

/// From points [N, K, 3] in the unit cube to their 30-bit codes [N, K].
void compute_morton(const Context& context, const Array& primpos, const MutableArray& code);

/// Fills children [N, 2 K - 1, 2] and parents [N, 2 K - 1], all but the root's.
void build_tree(const Context& context, const Array& sortedcode, const MutableArray& nodechildren,
                const MutableArray& nodeparent);

/// Fills bounds [N, 2 K - 1, 2, 3]. They are NaN wherever an index leads outside the arrays.
void compute_aabb(const Context& context, const Array& primpos, const Array& primrot,
                  const Array& primscale, const Array& sortedobjid, const Array& nodechildren,
                  const Array& nodeparent, const MutableArray& nodeaabb);

}  // namespace backlit::mvp
