// The statements of a Wavefront OBJ file, gathered into arrays. What they mean is up to the caller.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace backlit::io {

/// Indices count from 0, and are not yet checked against the number of vertices.
struct Obj {
  std::vector<double> positions;  ///< [V, 3]
  std::vector<double> colors;     ///< [V, 3], NaN for a vertex without; empty if all are
  std::vector<double> uv;         ///< [U, 2]
  std::vector<double> normals;    ///< [M, 3], NaN for one that is not three numbers

  std::vector<int32_t> face_sizes;       ///< [F], each at least 3
  std::vector<int32_t> face_materials;   ///< [F], rows of `materials`
  std::vector<int32_t> corner_vertices;  ///< [C], the faces end to end
  std::vector<int32_t> corner_uvs;       ///< [C], -1 for a corner without
  std::vector<int32_t> corner_normals;   ///< [C], likewise, or for one that names nothing

  /// What follows each `usemtl` that has faces, and each `mtllib`. A `#` may be part of a name, so
  /// comments are left in. Faces before any `usemtl` have the empty name.
  std::vector<std::string> materials, libraries;
  /// The first few keywords of other statements, and of those too short to mean anything.
  std::vector<std::string> skipped;
};

/// With `number_blanks`, a `v` or `vt` that has no numbers still takes a row,
/// of NaN. Throws `std::invalid_argument`, which names the line.
Obj parse_obj(std::string_view text, bool number_blanks);

}  // namespace backlit::io
