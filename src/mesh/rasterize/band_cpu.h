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
  void reset(const Rectangle& area, const uint64_t* behind, bool keep_ties) {
    area_ = area;
    pitch_ = divide_up(area.width(), kLanes) * kLanes;
    peeling_ = behind != nullptr;
    keep_ties_ = keep_ties;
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

      const bool allowed = !peeling_ || fragment.lies_behind(peeled_[at], keep_ties_);
      contest(fragment, allowed, depths_[at], triangles_[at]);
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
  void fill(const Patch& patch, const Rectangle& frame, const Rectangle& pixels, int id) {
    if (peeling_) fill<true>(patch, frame, pixels & area_, id);
    else fill<false>(patch, frame, pixels & area_, id);
  }

  /// Goes down strips of one vector. They start at multiples of their width, so that a load never
  /// straddles two recent stores; the patch covers nothing in the pixels that this adds.
  template <bool kPeeling>
  void fill(const Patch patch, const Rectangle frame, const Rectangle pixels, int id) {
    const int pitch = pitch_;
    const bool keep_ties = keep_ties_;
    for (int left = pixels.left & -kLanes; left < pixels.right; left += kLanes) {
      const int corner = (pixels.top - area_.top) * pitch + left;
      float* depths = &depths_[corner];
      int* triangles = &triangles_[corner];
      const Fragment* peeled = kPeeling ? &peeled_[corner] : nullptr;
      for (int row = 0; row < pixels.height(); ++row) {
        fill_lanes<kPeeling>(patch, left - frame.left, pixels.top - frame.top + row, id,
                             depths + row * pitch, triangles + row * pitch,
                             kPeeling ? peeled + row * pitch : nullptr, keep_ties);
      }
    }
  }

  template <bool kPeeling>
  static void fill_lanes(const Patch& patch, int x, int y, int id, float* __restrict depths,
                         int* __restrict triangles, const Fragment* __restrict peeled,
                         bool keep_ties) {
    BACKLIT_DO_NOT_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      const Fragment fragment{patch.depth_at(x + lane, y), id};
      bool allowed = patch.covers(x + lane, y);
      if constexpr (kPeeling) allowed &= fragment.lies_behind(peeled[lane], keep_ties);
      contest(fragment, allowed, depths[lane], triangles[lane]);
    }
  }

  /// Chooses by bits: a branch would often be mispredicted, and masked stores can be slow.
  static void contest(const Fragment& fragment, bool allowed, float& depth, int& triangle) {
    const int wins = -static_cast<int>(allowed & fragment.hides({depth, triangle}));
    depth =
        bit_cast<float>((bit_cast<int>(fragment.depth) & wins) | (bit_cast<int>(depth) & ~wins));
    triangle = (fragment.triangle & wins) | (triangle & ~wins);
  }

  Rectangle area_{};
  int pitch_ = 0;
  bool peeling_ = false;
  bool keep_ties_ = false;
  std::vector<float> depths_;
  std::vector<int> triangles_;
  std::vector<Fragment> peeled_;
};

}  // namespace backlit::mesh
