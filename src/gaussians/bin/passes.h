// The steps of binning that both back ends take alike. Dealing the splats to the bins is a stable
// counting sort: each view's depth order is cut into chunks, every chunk counts its entries in
// every bin, and a scan of the counts tells each chunk where its entries go.
#pragma once

#include "core/sort.h"
#include "gaussians/bin/bins.h"

namespace backlit::gaussians {

/// Keys that sort by view, and then by depth in float32.
template <class Real, class Key>
struct MakeSortKeys {
  static constexpr uint32_t kCulled = 0xffffffffU;

  Splats<Real> splats;
  Vec2<int> screen;
  Pairs<Key> pairs;
  TileBox* boxes;

  BACKLIT_HD void operator()(int64_t row) const {
    const Footprint<Real> footprint = splats.footprint(row);
    const Vec2<Real> mean = splats.mean(row);
    const float depth = static_cast<float>(splats.depths[row]) + 0.0F;  // Makes -0 tie with 0.
    const bool drawn = footprint.opacity >= Real(kMinAlpha) && footprint.a > 0 && footprint.c > 0 &&
                       is_finite(bit_cast<Vec4<Real>>(footprint)) && depth == depth;
    const TileBox box = drawn ? Outline<Real>(mean, footprint).box(screen) : TileBox{};

    const auto bits = bit_cast<uint32_t>(depth);
    Key key = box.is_empty() ? kCulled : depth < 0 ? ~bits : bits | 0x80000000U;
    if constexpr (sizeof(Key) == 8) {
      key |= Key{static_cast<uint32_t>(row) / static_cast<uint32_t>(splats.count)} << 32;
    }
    pairs.keys[row] = key;
    pairs.values[row] = static_cast<uint32_t>(row);
    boxes[row] = box;
  }
};

/// Stores the depth order and its boxes, and counts each view's splats that have one.
template <class Real, class Key>
struct StoreDepthOrder {
  Pairs<Key> sorted;
  const TileBox* boxes;
  uint32_t count;
  Bins bins;
  uint32_t* visible;

  BACKLIT_HD void operator()(int64_t rank) const {
    const uint32_t view = static_cast<uint32_t>(rank) / count;
    const uint32_t place = static_cast<uint32_t>(rank) - view * count;
    if (is_culled(rank)) {
      if (place == 0) visible[view] = 0;
      return;
    }
    bins.order[rank] = sorted.values[rank];
    bins.boxes[rank] = boxes[sorted.values[rank]];
    if (place + 1 == count || is_culled(rank + 1)) visible[view] = place + 1;
  }

  [[nodiscard]] BACKLIT_HD bool is_culled(int64_t rank) const {
    return static_cast<uint32_t>(sorted.keys[rank]) == MakeSortKeys<Real, Key>::kCulled;
  }
};

/// The chunks of the depth order, and where their entries go.
struct Chunks {
  int64_t per_view, splats_per_view;
  uint32_t* visible;  ///< For each view.
  int64_t* offsets;  ///< By bin and then by chunk, and one more: first the counts, then their scan.

  template <class Backend, class Real>
  static Chunks allocate(Backend& backend, const Splats<Real>& splats, const Bins& bins,
                         int64_t per_view) {
    return {per_view, splats.count, backend.template scratch<uint32_t>(splats.views),
            backend.template scratch<int64_t>(bins.tiling.count * per_view + 1)};
  }

  /// A chunk's first rank and the one past its last. Its length is a multiple of `granule`.
  [[nodiscard]] BACKLIT_HD Vec2<uint32_t> ranks(int64_t view, uint32_t chunk,
                                                uint32_t granule) const {
    const uint32_t count = visible[view];
    const uint32_t length = divide_up(count, static_cast<uint32_t>(per_view) * granule) * granule;
    const auto first = static_cast<uint32_t>(view * splats_per_view);
    return {first + min(chunk * length, count), first + min((chunk + 1) * length, count)};
  }

  [[nodiscard]] BACKLIT_HD int64_t& offset(int64_t bin, int64_t chunk) const {
    return offsets[bin * per_view + chunk];
  }

  template <class Backend>
  void scan(Backend& backend, const Bins& bins) const {
    exclusive_scan(backend, offsets, offsets, bins.tiling.count * per_view + 1);
  }

  [[nodiscard]] BACKLIT_HD bool is_listed(const Bins& bins, int64_t bin) const {
    return offset(bin + 1, 0) <= bins.capacity;
  }

  [[nodiscard]] BACKLIT_HD Bin bin(const Bins& bins, uint32_t index) const {
    if (is_listed(bins, index)) {
      return {index, static_cast<uint32_t>(offset(index, 0)),
              static_cast<uint32_t>(offset(index + 1, 0)), 1};
    }
    const int64_t view = bins.tiling.place(index).view;
    const auto first = static_cast<uint32_t>(view * splats_per_view);
    return {index, first, first + visible[view], 0};
  }
};

template <class Key, class Backend, class Real>
void sort_by_keys(Backend& backend, const Splats<Real>& splats, const Bins& bins,
                  uint32_t* visible) {
  const int64_t rows = splats.rows();
  const Pairs<Key> pairs{backend.template scratch<Key>(rows),
                         backend.template scratch<uint32_t>(rows)};
  auto* boxes = backend.template scratch<TileBox>(rows);
  for_each(backend, rows, MakeSortKeys<Real, Key>{splats, bins.screen, pairs, boxes});
  const int key_bits = 32 + std::bit_width(static_cast<uint64_t>(splats.views - 1));
  for_each(backend, rows,
           StoreDepthOrder<Real, Key>{sort_pairs(backend, pairs, rows, key_bits), boxes,
                                      static_cast<uint32_t>(splats.count), bins, visible});
}

/// Fills `bins.order`, `bins.boxes` and `visible`. Ties go to the lower row.
template <class Backend, class Real>
void sort_by_depth(Backend& backend, const Splats<Real>& splats, const Bins& bins,
                   uint32_t* visible) {
  if (splats.count == 0) backend.fill_bytes(visible, 0, splats.views * sizeof(uint32_t));
  else if (splats.views == 1) sort_by_keys<uint32_t>(backend, splats, bins, visible);
  else sort_by_keys<uint64_t>(backend, splats, bins, visible);
}

}  // namespace backlit::gaussians
