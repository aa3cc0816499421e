// The surface on which a grid of values passes a level, as a closed, manifold mesh. Its size
// depends on the values, so it takes two calls: one counts, and the other fills arrays of the
// caller's size.
#pragma once

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit {

/// Node [i, j, k] is at (i, j, k) plus its offset, and is inside if its value is below the level.
/// NaN is outside, and so is everything beyond the grid.
struct ScalarGrid {
  Array values;   ///< [X, Y, Z], float32 or float64.
  Array offsets;  ///< [X, Y, Z, 3], or absent.
  double level = 0;
};

/// The number of rows of the `index` of a grid with these sides.
std::int64_t isosurface_index_rows(std::int64_t x, std::int64_t y, std::int64_t z);

/// Finds the cells that the surface crosses. It does not read the offsets.
///
///     index    int32 [isosurface_index_rows(X, Y, Z), 6]   opaque
///     counts   int32 [2]                                   of vertices and of triangles
void index_isosurface(const Context& context, const ScalarGrid& grid, const MutableArray& index,
                      const MutableArray& counts);

/// Rows beyond the counts are zero. If either array is too short for the surface, all vertices are
/// NaN and all triangles zero.
///
///     vertices    [V, 3]
///     triangles   int32 [T, 3]   anticlockwise seen from outside; 2q and 2q + 1 make up a quad
void isosurface(const Context& context, const ScalarGrid& grid, const Array& index,
                const MutableArray& vertices, const MutableArray& triangles);

/// Either gradient may be absent.
void isosurface_backward(const Context& context, const ScalarGrid& grid, const Array& index,
                         std::int64_t triangle_capacity, const Array& grad_vertices,
                         const MutableArray& grad_values, const MutableArray& grad_offsets);

}  // namespace backlit
