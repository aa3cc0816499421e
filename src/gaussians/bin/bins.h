// Which splats each tile has to blend, and in what order.
//
// A view's splats are sorted by depth once. They are then dealt, in that order, to bins of 32 x 32
// pixels, and each entry of a bin's list has a bit for each of the 16 tiles that the splat touches.
// So nothing is sorted for each tile, and the lists are a fraction as long as the tiles' would be.
//
// The lists share a buffer of fixed size, since asking for their length would wait for the device.
// A bin that finds no room in it goes through all the view's splats instead, and tests their boxes.
#pragma once

#include "core/backend.h"
#include "gaussians/splat.h"
#include "tiles/tiling.h"

namespace backlit::gaussians {

inline constexpr int kTileSize = 8;
inline constexpr int kTilesAcrossBin = 4;
inline constexpr int kTilesPerBin = kTilesAcrossBin * kTilesAcrossBin;
inline constexpr int kBinSize = kTilesAcrossBin * kTileSize;

/// The room in the lists for each splat and for each bin. Fitted scenes need about a third of it.
inline constexpr int kEntriesPerSplat = 3;
inline constexpr int kEntriesPerBin = 768;

/// The tiles from (left, top) up to, but not including, (right, bottom).
struct alignas(8) TileBox {
  uint16_t left, top, right, bottom;

  [[nodiscard]] BACKLIT_HD bool is_empty() const { return right == 0; }

  [[nodiscard]] BACKLIT_HD bool contains(const Vec2<int>& tile) const {
    return tile.x >= left && tile.x < right && tile.y >= top && tile.y < bottom;
  }

  /// The first bin that it overlaps, and the one past the last.
  [[nodiscard]] BACKLIT_HD Vec2<int> first_bin() const {
    return {left / kTilesAcrossBin, top / kTilesAcrossBin};
  }
  [[nodiscard]] BACKLIT_HD Vec2<int> end_bin() const {
    return {divide_up<int>(right, kTilesAcrossBin), divide_up<int>(bottom, kTilesAcrossBin)};
  }
};

/// The ellipse outside which a splat is too faint, grown by more than blending's rounding errors.
template <class Real>
class Outline {
 public:
  Outline() = default;
  BACKLIT_HD Outline(const Vec2<Real>& mean, const Footprint<Real>& footprint)
      : mean_(mean),
        reach_(quick_sqrt(footprint.reach_squared() + Real(1e-3))),
        width_(reciprocal(footprint.a)),
        lean_(footprint.slope * reciprocal(footprint.c)),
        c_(footprint.c),
        deviation_x_(quick_sqrt(width_ * width_ + lean_ * lean_)) {}

  /// The tiles of a screen in whose pixels' centres it may lie. Empty if it is not finite.
  [[nodiscard]] BACKLIT_HD TileBox box(const Vec2<int>& screen) const {
    const Vec2<Real> half{reach_ * deviation_x_, reach_ * reciprocal(c_)};
    const Vec2<int> x = pixels(mean_.x - half.x, mean_.x + half.x, screen.x);
    const Vec2<int> y = pixels(mean_.y - half.y, mean_.y + half.y, screen.y);
    if (x[0] >= x[1] || y[0] >= y[1]) return {};
    return {static_cast<uint16_t>(x[0] / kTileSize), static_cast<uint16_t>(y[0] / kTileSize),
            static_cast<uint16_t>(divide_up(x[1], kTileSize)),
            static_cast<uint16_t>(divide_up(y[1], kTileSize))};
  }

  /// A bit for each tile of a bin, by rows, that it overlaps.
  [[nodiscard]] BACKLIT_HD uint16_t tiles_in(const tiles::TilePlace& bin) const {
    const Vec2<Real> centre{mean_.x - static_cast<Real>(static_cast<int>(bin.left)),
                            mean_.y - static_cast<Real>(static_cast<int>(bin.top))};
    const Real rightmost = reach_ * lean_ * reciprocal(deviation_x_);
    uint32_t bits = 0;
    BACKLIT_UNROLL
    for (int row = 0; row < kTilesAcrossBin; ++row) {
      // The row of tiles spans these values of v, and the ellipse is widest nearest ±rightmost.
      const Real top = max(c_ * (Real(row * kTileSize + 0.5) - centre.y), -reach_);
      const Real bottom = min(c_ * (Real((row + 1) * kTileSize - 0.5) - centre.y), reach_);
      const Vec2<int> x = pixels(centre.x + side(clamp(-rightmost, top, bottom), -width_),
                                 centre.x + side(clamp(rightmost, top, bottom), width_), kBinSize);
      const uint32_t span = (1U << divide_up(x[1], kTileSize)) - (1U << x[0] / kTileSize);
      if (top <= bottom && x[0] < x[1]) bits |= span << (row * kTilesAcrossBin);
    }
    return static_cast<uint16_t>(bits);
  }

 private:
  /// The x, from the centre, of the left or the right side at v.
  [[nodiscard]] BACKLIT_HD Real side(Real v, Real signed_width) const {
    return lean_ * v + signed_width * quick_sqrt(max(reach_ * reach_ - v * v, Real(0)));
  }

  /// The first pixel with its centre in [low, high], and the one past the last.
  static BACKLIT_HD Vec2<int> pixels(Real low, Real high, int size) {
    constexpr Real kSlack = 0.01;
    const auto end = static_cast<Real>(size);
    return {static_cast<int>(ceil(clamp(low - (Real(0.5) + kSlack), Real(0), end))),
            static_cast<int>(clamp(high + (Real(0.5) + kSlack), Real(0), end))};
  }

  Vec2<Real> mean_;
  Real reach_, width_, lean_, c_, deviation_x_;
};

/// A bin's splats: a run of the lists' entries or, if it is not `listed`, of the depth order.
struct alignas(16) Bin {
  uint32_t index, begin, end, listed;
};

/// One tile, and where its splats are.
struct Tile {
  tiles::TilePlace place;
  Bin bin;
  int bit;

  [[nodiscard]] BACKLIT_HD Vec2<int> coordinates() const {
    return {static_cast<int>(place.left / kTileSize), static_cast<int>(place.top / kTileSize)};
  }
};

struct Bins {
  Vec2<int> screen;
  tiles::Tiling<kBinSize> tiling;
  int64_t capacity;  ///< Of the lists.

  Bin* bins;        ///< The longest first.
  uint32_t* order;  ///< Each view's rows by depth. Those with empty boxes come last.
  TileBox* boxes;   ///< In that order.
  uint32_t* rows;   ///< The lists' entries.
  uint16_t* masks;  ///< Their tiles.

  /// Tile `bit` of the bin in `slot`.
  [[nodiscard]] BACKLIT_HD Tile tile(int64_t slot, int bit) const {
    const Bin bin = bins[slot];
    const auto [view, top, left] = tiling.place(bin.index);
    return {
        {view, top + bit / kTilesAcrossBin * kTileSize, left + bit % kTilesAcrossBin * kTileSize},
        bin,
        bit};
  }

  [[nodiscard]] BACKLIT_HD int64_t per_view() const { return tiling.across * tiling.down; }
};

/// Fills the arrays of `bins`.
template <class Real>
void sort_into_bins(Cpu& cpu, const Splats<Real>& splats, const Bins& bins);
template <class Real>
void sort_into_bins(Cuda& cuda, const Splats<Real>& splats, const Bins& bins);

}  // namespace backlit::gaussians
