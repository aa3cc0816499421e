// The depth buffer of one band of an image, a tile high, and the two ways to draw into it.
#pragma once

#include <vector>

#include "mesh/rasterize/coverage.h"

namespace backlit::mesh {

struct BinnedTriangle {
  SnappedTriangle snapped;
  int id;
};

/// What a triangle of a few pixels covers, worked out beforehand.
struct Stamp {
  static constexpr int kSide = 4;

  int left, top;
  uint32_t pixels;    ///< A bit for each, row by row.
  Vec3<float> depth;  ///< At the corner, per x and per y.
  int id;
};

/// The winning fragments of one band, with depths and ids apart so that rows of them vectorise.
class alignas(64) Band {
 public:
  void reset(const Rectangle& area, const uint64_t* behind) {
    area_ = area;
    pitch_ = divide_up(area.width(), kLanes) * kLanes;
    peeling_ = behind != nullptr;
    const std::size_t size = static_cast<std::size_t>(pitch_) * area.height();
    depths_.assign(size, kInfinity<float>);
    triangles_.assign(size, -1);
    if (!peeling_) return;

    peeled_.resize(size);
    for (int y = 0; y < area.height(); ++y) {
      for (int x = 0; x < area.width(); ++x)
        peeled_[y * pitch_ + x] = Fragment::from_word(*behind++);
    }
  }

  void draw(const BinnedTriangle& triangle, const Extent& extent) {
    const Rectangle bounds = triangle.snapped.bounds(extent);
    if (triangle.snapped.compact()) {
      return fill(triangle.snapped.patch<int>(bounds.left, bounds.top), bounds, bounds,
                  triangle.id);
    }
    const Rectangle tiles = (bounds & area_).tiles();
    for (int column = tiles.left; column < tiles.right; ++column) {
      const Rectangle tile = Rectangle::of_tile(column, tiles.top);
      const Patch patch = triangle.snapped.patch<int64_t>(tile.left, tile.top);
      if (patch.may_cover_tile()) fill(patch, tile, tile & bounds, triangle.id);
    }
  }

  void draw(const Stamp& stamp) {
    const Patch plane{
        .depth = stamp.depth.x, .depth_per_x = stamp.depth.y, .depth_per_y = stamp.depth.z};
    const int corner = (stamp.top - area_.top) * pitch_ + stamp.left;
    for (uint32_t pixels = stamp.pixels; pixels != 0; pixels &= pixels - 1) {
      const int x = lowest_bit(pixels) % Stamp::kSide;
      const int y = lowest_bit(pixels) / Stamp::kSide;
      const int at = corner + y * pitch_ + x;
      const Fragment fragment{plane.depth_at(x, y), stamp.id};
      const Fragment held{depths_[at], triangles_[at]};
      const bool wins = fragment.hides(held) & (!peeling_ || fragment.lies_behind(peeled_[at]));
      // Arithmetic, since a branch would be mispredicted half of the time.
      triangles_[at] = held.triangle + wins * (stamp.id - held.triangle);
      depths_[at] = min(peeling_ && !wins ? held.depth : fragment.depth, held.depth);
    }
  }

  [[nodiscard]] const int* triangles(int x, int y) const {
    return &triangles_[(y - area_.top) * pitch_ + x];
  }

  [[nodiscard]] uint64_t word(int x, int y) const {
    const int i = (y - area_.top) * pitch_ + x;
    return triangles_[i] < 0 ? Fragment::kNone : Fragment{depths_[i], triangles_[i]}.word();
  }

 private:
  /// Pixels that are tested together: one AVX2 register, or two of NEON's.
  static constexpr int kLanes = 8;

  /// Draws the `pixels` of a patch whose origin is the corner of `frame`.
  void fill(const Patch& patch, const Rectangle& frame, Rectangle pixels, int id) {
    pixels = pixels & area_;
    // Steps start at multiples of their width, so that a load never straddles two recent stores.
    const int first = pixels.left / kLanes * kLanes - frame.left;
    const int end = pixels.right - frame.left;
    for (int y = pixels.top; y < pixels.bottom; ++y) {
      const int row = (y - area_.top) * pitch_ + frame.left;
      for (int x = first; x < end; x += kLanes) {
        if (peeling_) fill_lanes<true>(patch, x, y - frame.top, end, row + x, id);
        else fill_lanes<false>(patch, x, y - frame.top, end, row + x, id);
      }
    }
  }

  /// Free of branches, and working on copies, so that the compiler makes one vector step of it.
  template <bool kPeeling>
  void fill_lanes(const Patch patch, int x, int y, int end, int at, int id) {
    float depths[kLanes];
    int triangles[kLanes];
    std::memcpy(depths, &depths_[at], sizeof(depths));
    std::memcpy(triangles, &triangles_[at], sizeof(triangles));
    BACKLIT_DO_NOT_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      const Fragment fragment{patch.depth_at(x + lane, y), id};
      bool wins = (x + lane < end) & patch.covers(x + lane, y) &
                  fragment.hides({depths[lane], triangles[lane]});
      if constexpr (kPeeling) wins &= fragment.lies_behind(peeled_[at + lane]);
      depths[lane] = wins ? fragment.depth : depths[lane];
      triangles[lane] = wins ? id : triangles[lane];
    }
    std::memcpy(&depths_[at], depths, sizeof(depths));
    std::memcpy(&triangles_[at], triangles, sizeof(triangles));
  }

  Rectangle area_{};
  int pitch_ = 0;
  bool peeling_ = false;
  std::vector<float> depths_;
  std::vector<int> triangles_;
  std::vector<Fragment> peeled_;
};

}  // namespace backlit::mesh
