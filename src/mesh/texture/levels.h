// The sizes of a texture's mip levels, and where they lie in the array that holds levels 1 and up.
#pragma once

#include "backlit/array.h"
#include "core/scalar.h"

namespace backlit::mesh {

struct MipLevels {
  /// Past this, float32 coordinates could not tell the texels apart.
  static constexpr int kMaxSide = 1 << 24;
  static constexpr int kMaxLevels = 25;

  MipLevels() = default;

  /// The levels of `texels` up to `max_level`, as far as `max_rows` rows can hold them.
  explicit MipLevels(const Shape& texels, int max_level, int64_t max_rows = INT64_MAX)
      : faces(texels.rank() == 5 ? 6 : 1),
        planes(texels[0] * faces),
        base_height(static_cast<int>(texels[-3])),
        base_width(static_cast<int>(texels[-2])) {
    while (last < max_level && (height(last) > 1 || width(last) > 1) && rows < max_rows) {
      first_rows[++last] = rows;
      rows += count(last);
    }
  }

  [[nodiscard]] BACKLIT_HD int height(int level) const { return max(1, base_height >> level); }
  [[nodiscard]] BACKLIT_HD int width(int level) const { return max(1, base_width >> level); }

  [[nodiscard]] BACKLIT_HD int64_t count(int level) const {
    return planes * height(level) * width(level);
  }

  /// Whether each texel of the next level covers exactly 2 x 2 of this one.
  [[nodiscard]] bool halves_evenly(int level) const {
    return height(level) % 2 == 0 && width(level) % 2 == 0;
  }

  int faces = 0;
  int64_t planes = 0;  ///< Textures times faces.
  int base_height = 0;
  int base_width = 0;
  int last = 0;
  int64_t rows = 0;  ///< Of levels 1 to `last` together.

  /// Level 0 has an array of its own, and so starts at row 0 too.
  int64_t first_rows[kMaxLevels] = {};
};

}  // namespace backlit::mesh
