// A thread blends a bin, tile by tile. A tile's row is one vector of eight pixels, and rows that a
// splat does not reach are skipped.
#include "core/columns.h"
#include "core/parallel.h"
#include "gaussians/blend/blend.h"

namespace backlit::gaussians {
namespace {

constexpr int kTilePixels = kTileSize * kTileSize;
static_assert(kTilePixels == kBatchSize, "a Column holds a tile");

BACKLIT_HD bool touches(const Bins& bins, const Tile& tile, uint32_t position) {
  if (tile.bin.listed != 0) return (bins.masks[position] >> tile.bit & 1) != 0;
  return bins.boxes[position].contains(tile.coordinates());
}

BACKLIT_HD uint32_t row_at(const Bins& bins, const Tile& tile, uint32_t position) {
  return (tile.bin.listed != 0 ? bins.rows : bins.order)[position];
}

template <class Real>
BACKLIT_HD bool reaches(const typename SplatInTile<Real>::Row& row) {
  return row.peak >= SplatInTile<Real>::kLog2MinAlpha;
}

BACKLIT_HD uint32_t greatest(const Column<uint32_t>& ends) {
  uint32_t end = 0;
  for (int i = 0; i < kTilePixels; ++i) end = max(end, ends[i]);
  return end;
}

template <int C, class Real>
BACKLIT_HD void blend_tile(const Blend<Real>& blend, const Tile& tile) {
  Column<Vec<Real, C>> colors;
  Column<Real> transmittances;
  Column<uint32_t> ends;
  Column<Real> max_depths;
  const auto load = [&](int i) { return Pixel<Real, C>{colors[i], transmittances[i], ends[i]}; };
  const auto store = [&](int i, const Pixel<Real, C>& pixel) {
    colors.set(i, pixel.color);
    transmittances.set(i, pixel.transmittance);
    ends.set(i, pixel.end);
  };
  const auto number = [&](int i) { return blend.pixel(tile, i % kTileSize, i / kTileSize); };
  for (int i = 0; i < kTilePixels; ++i) {
    store(i, blend.template start<C>(tile, number(i)));
    max_depths.set(i, blend.max_depth(number(i)));
  }

  const Real max_alpha = blend.max_alpha;
  int blended = 0;
  for (uint32_t position = tile.bin.begin; position < tile.bin.end; ++position) {
    if (!touches(blend.bins, tile, position)) continue;
    const uint32_t splat = row_at(blend.bins, tile, position);
    const auto shape =
        SplatInTile<Real>::of(blend.splats.mean(splat), blend.splats.footprint(splat), tile.place);
    const Vec<Real, C> value = blend.template value<C>(tile.place.view, splat);
    const Real depth = blend.depth(splat);
    BACKLIT_DO_NOT_UNROLL
    for (int y = 0; y < kTileSize; ++y) {
      const auto row = shape.row(static_cast<Real>(y));
      if (!reaches<Real>(row)) continue;
      BACKLIT_DO_NOT_UNROLL
      for (int x = 0; x < kTileSize; ++x) {
        const int i = y * kTileSize + x;
        Pixel<Real, C> pixel = load(i);
        pixel.blend(shape.sample(row, static_cast<Real>(x)), position, value, max_alpha,
                    C != kColorOnly && depth > max_depths[i]);
        store(i, pixel);
      }
    }
    if (++blended % 8 == 0 && greatest(ends) < tile.bin.end) break;
  }
  for (int i = 0; i < kTilePixels; ++i) blend.finish(tile, number(i), load(i));
}

template <int C, bool kAbsolute, class Real>
BACKLIT_HD void unblend_tile(const BlendBackward<Real>& adjoint, const Tile& tile) {
  using Sums = SplatSums<Real, C, kAbsolute>;
  Column<Vec<Real, C>> grads;
  Column<Real> transmittances;
  Column<Real> shades_behind;
  Column<uint32_t> ends;
  Column<int64_t> numbers;
  Vec<Real, C> grad_background{};
  for (int i = 0; i < kTilePixels; ++i) {
    numbers.set(i, adjoint.pixel(tile, i % kTileSize, i / kTileSize));
    grads.set(i, adjoint.template grad_pixel<C>(numbers[i]));
    const auto pixel = adjoint.template start<C, kAbsolute>(tile, numbers[i], grads[i]);
    transmittances.set(i, pixel.transmittance);
    shades_behind.set(i, pixel.shade_behind);
    ends.set(i, pixel.end);
    grad_background += pixel.transmittance * grads[i];
  }
  for (int k = 0; k < C && adjoint.grad_background; ++k) {
    adjoint.add_to_background(tile, k, grad_background[k]);
  }
  Destination<Real> destinations[Sums::kCount];
  for (int k = 0; k < Sums::kCount; ++k) {
    destinations[k] = adjoint.template destination<C, kAbsolute>(tile, k);
  }

  const Real max_alpha = adjoint.max_alpha;
  for (uint32_t position = greatest(ends); position-- > tile.bin.begin;) {
    if (!touches(adjoint.bins, tile, position)) continue;
    const uint32_t splat = row_at(adjoint.bins, tile, position);
    const Footprint<Real> footprint = adjoint.splats.footprint(splat);
    const auto shape = SplatInTile<Real>::of(adjoint.splats.mean(splat), footprint, tile.place);
    const Vec<Real, C> value = adjoint.template value<C>(tile.place.view, splat);

    Real sums[Sums::kCount][kTileSize] = {};  // For each column of pixels.
    BACKLIT_DO_NOT_UNROLL
    for (int y = 0; y < kTileSize; ++y) {
      const auto row = shape.row(static_cast<Real>(y));
      if (!reaches<Real>(row)) continue;
      BACKLIT_DO_NOT_UNROLL
      for (int x = 0; x < kTileSize; ++x) {
        const int i = y * kTileSize + x;
        PixelAdjoint<Real> pixel{transmittances[i], shades_behind[i], ends[i]};
        const PixelTerm<Real> term = pixel.unblend(
            shape.sample(row, static_cast<Real>(x)), position,
            adjoint.template shade<C, kAbsolute>(tile, numbers[i], grads[i], splat, value),
            max_alpha);
        transmittances.set(i, pixel.transmittance);
        shades_behind.set(i, pixel.shade_behind);

        Sums own;
        own.add(shape, row, static_cast<Real>(x), term, grads[i]);
        const auto terms = own.columns(shape, row, {1, 1, 1, 1});
        BACKLIT_UNROLL
        for (int k = 0; k < Sums::kCount; ++k) sums[k][x] += terms[k];
      }
    }

    const Vec4<Real> factors = Sums::factors(footprint);
    BACKLIT_UNROLL
    for (int k = 0; k < Sums::kCount; ++k) {
      const Real* s = sums[k];
      const Real total = ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]));
      destinations[k].add(splat, k < Sums::kValue ? factors[k] * total : total);
    }
  }
}

/// Calls `body(tile)` for those of a bin's tiles that are in the picture.
template <class Real, class Body>
void for_each_tile(const BlendPass<Real>& pass, int64_t slot, const Body& body) {
  vectorized([&] {
    for (int bit = 0; bit < kTilesPerBin; ++bit) {
      const Tile tile = pass.bins.tile(slot, bit);
      if (pass.pixel(tile, 0, 0) >= 0) body(tile);
    }
  });
}

}  // namespace

template <class Real>
void schedule(Cpu& cpu, const Blend<Real>& blend) {
  with_width(blend, [&]<int C>() {
    parallel_for(cpu, blend.bins.tiling.count, 1, [&](int64_t slot, int64_t /*end*/) {
      for_each_tile(blend, slot, [&](const Tile& tile) { blend_tile<C>(blend, tile); });
    });
  });
}

template <class Real>
void schedule(Cpu& cpu, const BlendBackward<Real>& adjoint) {
  with_width(adjoint, [&]<int C>() {
    parallel_for(cpu, adjoint.bins.tiling.count, 1, [&](int64_t slot, int64_t /*end*/) {
      BlendBackward<Real> own = adjoint;
      own.use_private_sums();
      for_each_tile(own, slot, [&](const Tile& tile) {
        if (own.grad_absolute) unblend_tile<C, true>(own, tile);
        else unblend_tile<C, false>(own, tile);
      });
    });
  });
}

template void schedule(Cpu&, const Blend<float>&);
template void schedule(Cpu&, const Blend<double>&);
template void schedule(Cpu&, const BlendBackward<float>&);
template void schedule(Cpu&, const BlendBackward<double>&);

}  // namespace backlit::gaussians
