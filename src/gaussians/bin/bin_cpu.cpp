// A thread takes a chunk of the depth order, and goes through the bins under each of its boxes.
#include "core/parallel.h"
#include "gaussians/bin/passes.h"

namespace backlit::gaussians {
namespace {

/// Calls `visit(rank)(bin, cursor)` for each entry of each chunk, and then advances that cursor.
/// The cursors start as the chunks' offsets, and are returned to them if `kKeep`.
template <bool kKeep, class Visit>
void for_each_entry(const Cpu& cpu, const Bins& bins, const Chunks& chunks, int64_t views,
                    const Visit& visit) {
  parallel_for(cpu, views * chunks.per_view, 1, [&](int64_t task, int64_t /*end*/) {
    const int64_t view = task / chunks.per_view;
    const int64_t chunk = task % chunks.per_view;
    const int64_t first_bin = view * bins.per_view();
    std::vector<int64_t> cursors(bins.per_view());
    for (int64_t i = 0; i < bins.per_view(); ++i) cursors[i] = chunks.offset(first_bin + i, chunk);

    const auto [begin, end] = chunks.ranks(view, chunk, 1);
    vectorized([&, begin = begin, end = end] {
      for (uint32_t rank = begin; rank < end; ++rank) {
        const TileBox box = bins.boxes[rank];
        const auto deal = visit(rank);
        for (int y = box.first_bin().y; y < box.end_bin().y; ++y) {
          for (int x = box.first_bin().x; x < box.end_bin().x; ++x) {
            deal({view, y * kBinSize, x * kBinSize}, cursors[y * bins.tiling.across + x]++);
          }
        }
      }
    });
    for (int64_t i = 0; kKeep && i < bins.per_view(); ++i) {
      chunks.offset(first_bin + i, chunk) = cursors[i];
    }
  });
}

}  // namespace

template <class Real>
void sort_into_bins(Cpu& cpu, const Splats<Real>& splats, const Bins& bins) {
  constexpr int64_t kSplatsPerChunk = 8192;
  const Chunks chunks = Chunks::allocate(
      cpu, splats, bins, clamp<int64_t>(splats.count / kSplatsPerChunk, 1, 4 * cpu.threads()));
  sort_by_depth(cpu, splats, bins, chunks.visible);

  cpu.fill_bytes(chunks.offsets, 0, (bins.tiling.count * chunks.per_view + 1) * sizeof(int64_t));
  for_each_entry<true>(cpu, bins, chunks, splats.views, [](uint32_t /*rank*/) {
    return [](const tiles::TilePlace& /*bin*/, int64_t /*entry*/) {};
  });
  chunks.scan(cpu, bins);
  for_each_entry<false>(cpu, bins, chunks, splats.views, [&](uint32_t rank) {
    const uint32_t row = bins.order[rank];
    const Outline<Real> outline(splats.mean(row), splats.footprint(row));
    return [&bins, row, outline](const tiles::TilePlace& bin, int64_t entry) {
      if (entry >= bins.capacity) return;
      bins.rows[entry] = row;
      bins.masks[entry] = outline.tiles_in(bin);
    };
  });
  // Threads take each other's bins when they run out, so their order does not matter here.
  for_each(cpu, bins.tiling.count, [&](int64_t i) { bins.bins[i] = chunks.bin(bins, i); });
}

template void sort_into_bins(Cpu&, const Splats<float>&, const Bins&);
template void sort_into_bins(Cpu&, const Splats<double>&, const Bins&);

}  // namespace backlit::gaussians
