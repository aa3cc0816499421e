// Rays against a triangle mesh. `...` stands for the same leading axes throughout a call.
#pragma once

#include <limits>

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit {

template <class A>
struct TraceArrays {
  A vertices;    ///< [V, 3]
  A origins;     ///< [..., 3]
  A directions;  ///< [..., 3], of any length, which is the unit of distance.
};

struct TriangleTraceOptions {
  Array triangles;  ///< [T, 3]. One with a bad index or a vertex that is not finite is never hit.
  Array bvh;        ///< From `build_bvh` on `triangle_bounds`, or left out.
  double tmin = 0, tmax = std::numeric_limits<double>::infinity();
  Array tmins, tmaxes;   ///< [...]: each stands in for that number, if it is given.
  bool any_hit = false;  ///< Whether a ray may stop at any hit, rather than at the closest.
};

/// Real values are zero for a ray that misses.
template <class A>
struct TriangleHits {
  A triangle_id;   ///< int32 [...]: a row of the triangles, or -1.
  A barycentrics;  ///< [..., 2]: the weights of the first and second vertex.
  A distance;      ///< [...]
};

/// Fills `bounds`, float32 [T, 2, 3].
void triangle_bounds(const Context& context, const Array& vertices, const Array& triangles,
                     const MutableArray& bounds);

void trace_triangles(const Context& context, const TraceArrays<Array>& inputs,
                     const TriangleTraceOptions& options, const TriangleHits<MutableArray>& hits);

void trace_triangles_backward(const Context& context, const TraceArrays<Array>& inputs,
                              const TriangleTraceOptions& options, const TriangleHits<Array>& hits,
                              const TriangleHits<Array>& grad_hits,
                              const TraceArrays<MutableArray>& grad_inputs);

}  // namespace backlit
