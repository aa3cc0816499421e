// Which pixels a triangle covers, and at what depth.
//
// Corners are snapped to 1/16 pixel and coverage is decided by integer edge functions (Pineda
// 1988), so a mesh has no cracks and no double hits. Depth is affine between the snapped corners.
// Every rounding in it is explicit, so all devices and schedules choose the same triangle.
#pragma once

#include "mesh/pixels.h"

namespace backlit::mesh {

inline constexpr int kSubpixelBits = 4;
inline constexpr int kSubpixels = 1 << kSubpixelBits;

inline constexpr int kTileBits = 5;
inline constexpr int kTileSize = 1 << kTileBits;

/// Triangles are cut where they reach this many subpixels from the image's centre, rather than at
/// its sides. Inside that guard band, edge functions change by less than 2^27 across a tile.
inline constexpr int kGuardBand = 1 << 20;
inline constexpr int kMaxImageSide = kGuardBand / kSubpixels;

/// The pixels [left, right) x [top, bottom).
struct Rectangle {
  int left, top, right, bottom;

  [[nodiscard]] BACKLIT_HD int width() const { return right - left; }
  [[nodiscard]] BACKLIT_HD int height() const { return bottom - top; }
  [[nodiscard]] BACKLIT_HD bool empty() const { return right <= left || bottom <= top; }

  BACKLIT_HD Rectangle operator&(const Rectangle& other) const {
    return {max(left, other.left), max(top, other.top), min(right, other.right),
            min(bottom, other.bottom)};
  }

  /// The columns and rows of the tiles that this touches.
  [[nodiscard]] BACKLIT_HD Rectangle tiles() const {
    return {left >> kTileBits, top >> kTileBits, ((right - 1) >> kTileBits) + 1,
            ((bottom - 1) >> kTileBits) + 1};
  }

  static BACKLIT_HD Rectangle of_tile(int column, int row) {
    return {column * kTileSize, row * kTileSize, (column + 1) * kTileSize, (row + 1) * kTileSize};
  }
};

/// A triangle as seen from a pixel near it, good for one tile's worth of pixels from there.
struct Patch {
  Vec3<int> edges;  ///< None is negative at a covered pixel.
  Vec3<int> edges_per_x;
  Vec3<int> edges_per_y;
  float depth;
  float depth_per_x;
  float depth_per_y;

  [[nodiscard]] BACKLIT_HD bool covers(int x, int y) const {
    const Vec3<int> at = edges + x * edges_per_x + y * edges_per_y;
    return (at.x | at.y | at.z) >= 0;
  }

  [[nodiscard]] BACKLIT_HD float depth_at(int x, int y) const {
    return std::fma(depth_per_x, static_cast<float>(x),
                    std::fma(depth_per_y, static_cast<float>(y), depth));
  }

  /// False if one edge has the whole of a tile outside it.
  [[nodiscard]] BACKLIT_HD bool may_cover_tile() const {
    const Vec3<int> most =
        edges + (kTileSize - 1) * (max(edges_per_x, Vec3<int>{}) + max(edges_per_y, Vec3<int>{}));
    return (most.x | most.y | most.z) >= 0;
  }
};

/// In subpixels from the image's corner. Once `orient` has accepted it, its area is positive.
struct SnappedTriangle {
  Corners<Vec2<int>> corners;
  Corners<float> depths;

  [[nodiscard]] BACKLIT_HD Vec2<int> low() const {
    return min(min(corners.x, corners.y), corners.z);
  }
  [[nodiscard]] BACKLIT_HD Vec2<int> high() const {
    return max(max(corners.x, corners.y), corners.z);
  }

  /// The pixels of the image whose centres it might cover. Those on its high sides it does not.
  [[nodiscard]] BACKLIT_HD Rectangle bounds(const Extent& extent) const {
    constexpr int kRound = kSubpixels / 2 - 1;
    const Vec2<int> from = low();
    const Vec2<int> to = high();
    return Rectangle{(from.x + kRound) >> kSubpixelBits, (from.y + kRound) >> kSubpixelBits,
                     (to.x + kRound) >> kSubpixelBits, (to.y + kRound) >> kSubpixelBits} &
           Rectangle{0, 0, extent.width, extent.height};
  }

  /// A triangle no larger than a tile is one patch, from the corner of its bounds, and needs only
  /// 32-bit arithmetic. Any other is a patch per tile, from the tile's corner.
  [[nodiscard]] BACKLIT_HD bool compact() const {
    const Vec2<int> size = high() - low();
    return max(size.x, size.y) <= kTileSize * kSubpixels;
  }

  /// Twice the signed area.
  template <class Int>
  [[nodiscard]] BACKLIT_HD Int area() const {
    return cross(cast<Int>(corners.y - corners.x), cast<Int>(corners.z - corners.x));
  }

  /// Makes the area positive. Returns whether there is anything to draw, if triangles whose area
  /// has the `culled_sign` are left out.
  template <class Int = int64_t>
  BACKLIT_HD bool orient(int culled_sign) {
    const Int signed_area = area<Int>();
    if (signed_area >= 0) return signed_area > 0 && culled_sign <= 0;
    swap(corners.y, corners.z);
    swap(depths.y, depths.z);
    return culled_sign >= 0;
  }

  /// The patch whose origin is pixel (x, y).
  template <class Int>
  [[nodiscard]] BACKLIT_HD Patch patch(int x, int y) const {
    const Vec2<int> centre{x * kSubpixels + kSubpixels / 2, y * kSubpixels + kSubpixels / 2};
    Patch patch;
    Vec3<float> weights;
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) {
      const Vec2<int> from = corners[(k + 1) % 3];
      const Vec2<int> along = corners[(k + 2) % 3] - from;
      const Int edge = cross(cast<Int>(along), cast<Int>(centre - from));
      weights[k] = static_cast<float>(edge);

      // A centre on an edge is inside if moving it towards +x, or failing that +y, takes it inside.
      const bool owns = along.y < 0 || (along.y == 0 && along.x > 0);
      // Whole pixels cannot change the bits below a pixel, nor the sign of so large a value.
      const Int in_pixels = (edge - (owns ? 0 : 1)) >> kSubpixelBits;
      patch.edges[k] = sizeof(Int) == 4 ? in_pixels : clamp<Int>(in_pixels, -(1 << 29), 1 << 29);
      patch.edges_per_x[k] = -along.y;
      patch.edges_per_y[k] = along.x;
    }

    // Working in differences makes triangles at one constant depth tie exactly.
    const float per_area = 1.0F / static_cast<float>(area<Int>());
    const float rise_1 = rounded_product(depths.y - depths.x, per_area);
    const float rise_2 = rounded_product(depths.z - depths.x, per_area);
    const Vec3<float> per_x = cast<float>(kSubpixels * patch.edges_per_x);
    const Vec3<float> per_y = cast<float>(kSubpixels * patch.edges_per_y);
    patch.depth = std::fma(rise_1, weights.y, std::fma(rise_2, weights.z, depths.x));
    patch.depth_per_x = std::fma(rise_1, per_x.y, rounded_product(rise_2, per_x.z));
    patch.depth_per_y = std::fma(rise_1, per_y.y, rounded_product(rise_2, per_y.z));
    return patch;
  }
};

/// A triangle's claim to a pixel.
struct Fragment {
  float depth;
  int triangle;

  /// The least depth wins, and on a tie the highest triangle.
  [[nodiscard]] BACKLIT_HD bool hides(const Fragment& other) const {
    return (depth < other.depth) | ((depth == other.depth) & (triangle > other.triangle));
  }

  /// Whether it survives the peeling of a layer. Where that was empty, its depth is NaN and nothing
  /// does. The pieces of a clipped triangle can overlap by a rounding, and must not show twice.
  [[nodiscard]] BACKLIT_HD bool lies_behind(const Fragment& layer, bool keep_ties) const {
    return ((depth > layer.depth) | (keep_ties & layer.hides(*this))) &
           (triangle != layer.triangle);
  }

  /// As one word, such that a fragment's word is less than those of all that it hides.
  [[nodiscard]] BACKLIT_HD uint64_t word() const {
    const auto bits = bit_cast<uint32_t>(depth + 0.0F);  // -0 becomes +0.
    const uint32_t ordered = bits ^ (static_cast<uint32_t>(static_cast<int>(bits) >> 31) | kSign);
    return uint64_t{ordered} << 32 | ~static_cast<uint32_t>(triangle + 1);
  }

  static BACKLIT_HD Fragment from_word(uint64_t word) {
    const auto ordered = static_cast<uint32_t>(word >> 32);
    return {bit_cast<float>((ordered & kSign) != 0 ? ordered ^ kSign : ~ordered),
            static_cast<int>(~static_cast<uint32_t>(word)) - 1};
  }

  static constexpr uint32_t kSign = 0x80000000U;

  /// The word of an empty pixel, whose triangle is -1.
  static constexpr uint64_t kNone = ~uint64_t{0};
};

}  // namespace backlit::mesh
