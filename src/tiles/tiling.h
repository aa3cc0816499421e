// Images are cut into square tiles, whose pixels share one sorted list of candidate primitives.
#pragma once

#include "core/scalar.h"

namespace backlit::tiles {

/// A tile's view, and its first pixel.
struct TilePlace {
  int64_t view, top, left;
};

/// Tiles of Size x Size pixels, numbered by view, row and column.
template <int Size>
struct Tiling {
  int64_t across, down, count;

  Tiling(int64_t views, int64_t height, int64_t width)
      : across(divide_up(width, Size)),
        down(divide_up(height, Size)),
        count(views * down * across) {}

  [[nodiscard]] BACKLIT_HD TilePlace place(int64_t tile) const {
    const auto line = static_cast<uint32_t>(tile) / static_cast<uint32_t>(across);
    const uint32_t view = line / static_cast<uint32_t>(down);
    return {view, (line - view * down) * Size, (tile - line * across) * Size};
  }
};

/// A primitive's row below a distance before which no ray of the tile enters it. Sorting the bits
/// sorts by distance.
struct Candidate {
  uint64_t bits;

  static BACKLIT_HD Candidate of(uint32_t row, float nearest) {
    return {uint64_t{bit_cast<uint32_t>(nearest)} << 32 | row};
  }
  [[nodiscard]] BACKLIT_HD uint32_t row() const { return static_cast<uint32_t>(bits); }
  [[nodiscard]] BACKLIT_HD float nearest() const {
    return bit_cast<float>(static_cast<uint32_t>(bits >> 32));
  }
  BACKLIT_HD bool operator<(const Candidate& other) const { return bits < other.bits; }
};

inline constexpr int kLengthClasses = 32;

/// Real scenes' longest lists are twenty times the median, and must not be the last to start. They
/// are in class 0, and there are two classes to the octave.
BACKLIT_HD int length_class(uint32_t length) {
  const int half_octaves = static_cast<int>(bit_cast<uint32_t>(float(length)) >> 22) - 254;
  return kLengthClasses - 1 - clamp(half_octaves, 0, kLengthClasses - 1);
}

class TileLists;

}  // namespace backlit::tiles
