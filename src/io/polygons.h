// Cutting polygons into triangles: a fan where that is right, and otherwise by clipping ears.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace backlit::io {

/// Cuts each face of n corners into n - 2 triangles that keep its shape and winding.
///
/// `face_sizes` [F] are at least 3, and add up to the length of `corner_vertices` [C], which are
/// rows of `positions` [V, 3]. The triangles [T, 3] are rows of `corner_vertices`, face by face.
/// Throws `std::invalid_argument` for a concave face of more than 10,000 corners.
std::vector<int64_t> triangulate(std::span<const int32_t> face_sizes,
                                 std::span<const int32_t> corner_vertices,
                                 std::span<const float> positions);

}  // namespace backlit::io
