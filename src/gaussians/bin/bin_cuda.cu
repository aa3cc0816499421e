// A block deals one chunk of the depth order to a region of 16 x 16 bins, with a thread for each.
//
// A box is a range of columns and a range of rows. So a warp turns 32 boxes into a mask of splats
// for each of the region's columns and rows, and a bin's entries among them are the AND of two
// masks. That keeps them in order without atomics, and one huge splat costs no more than a small
// one.
#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
#include "gaussians/bin/passes.h"

namespace backlit::gaussians {
namespace {

constexpr int kRegionSize = 16;
constexpr int kThreads = kRegionSize * kRegionSize;
constexpr int kWarps = kThreads / warp::kSize;
constexpr int kBlocksPerMultiprocessor = 16;

using Regions = tiles::Tiling<kRegionSize>;

/// The bits from `begin` up to `end`, of the lowest 16.
BACKLIT_DEVICE uint32_t bit_range(int begin, int end) {
  return (1U << clamp(end, 0, kRegionSize)) - (1U << clamp(begin, 0, kRegionSize));
}

/// A thread's bin, and its block's chunk.
struct Dealer {
  tiles::TilePlace region;
  uint32_t chunk;
  int64_t bin;  ///< Negative outside the picture.

  BACKLIT_DEVICE Dealer(const Bins& bins, const Regions& regions)
      : region(regions.place(blockIdx.x % static_cast<uint32_t>(regions.count))),
        chunk(blockIdx.x / static_cast<uint32_t>(regions.count)) {
    const int64_t x = region.left + column();
    const int64_t y = region.top + row();
    const bool inside = x < bins.tiling.across && y < bins.tiling.down;
    bin = inside ? region.view * bins.per_view() + y * bins.tiling.across + x : -1;
  }

  // A warp has 8 x 4 bins, so that few warps have anything to do for a small splat.
  static BACKLIT_DEVICE int column() { return threadIdx.x % 8 + threadIdx.x / 128 * 8; }
  static BACKLIT_DEVICE int row() { return threadIdx.x / 8 % kRegionSize; }

  /// Calls `take(mask, rows)` for each 32 splats of the chunk, with a bit for those in the bin.
  template <class Take>
  BACKLIT_DEVICE void deal(const Bins& bins, const Chunks& chunks, const Take& take) const {
    // Two of each, so that a round needs only one barrier.
    __shared__ AlignedRow<uint32_t, kWarps> masks[2][2 * kRegionSize];
    __shared__ uint32_t rows[2][kThreads];

    const auto [begin, end] = chunks.ranks(region.view, chunk, kThreads);
    const Vec2<int> origin{static_cast<int>(region.left), static_cast<int>(region.top)};
    uint32_t rank = begin + threadIdx.x;
    TileBox box = rank < end ? bins.boxes[rank] : TileBox{};
    uint32_t splat = rank < end ? bins.order[rank] : 0;
    for (int side = 0; rank - threadIdx.x < end; side ^= 1) {
      const Vec2<int> first = box.first_bin() - origin;
      const Vec2<int> last = box.end_bin() - origin;
      masks[side][warp::lane()].value[threadIdx.x / warp::kSize] = warp::transposed_bits(
          bit_range(first.x, last.x) | bit_range(first.y, last.y) << kRegionSize);
      rows[side][threadIdx.x] = splat;

      rank += kThreads;
      box = rank < end ? bins.boxes[rank] : TileBox{};
      splat = rank < end ? bins.order[rank] : 0;
      __syncthreads();

      const AlignedRow<uint32_t, kWarps> in_column = masks[side][column()];
      const AlignedRow<uint32_t, kWarps> in_row = masks[side][kRegionSize + row()];
      BACKLIT_UNROLL
      for (int i = 0; i < kWarps; ++i) {
        take(in_column.value[i] & in_row.value[i], rows[side] + i * warp::kSize);
      }
    }
  }
};

__global__ __launch_bounds__(kThreads) void count_entries(const Bins bins, const Regions regions,
                                                          const Chunks chunks) {
  const Dealer dealer(bins, regions);
  uint32_t count = 0;
  dealer.deal(bins, chunks,
              [&](uint32_t mask, const uint32_t* /*rows*/) { count += count_bits(mask); });
  if (dealer.bin >= 0) chunks.offset(dealer.bin, dealer.chunk) = count;
  if (global_thread() == 0) chunks.offset(bins.tiling.count, 0) = 0;
}

constexpr int kLengthKeyBits = 8;

/// Also makes the keys that sort the bins, longest first, in eight steps to the octave.
__global__ __launch_bounds__(kThreads) void write_entries(const Bins bins, const Regions regions,
                                                          const Chunks chunks,
                                                          const Pairs<uint32_t> by_length) {
  const Dealer dealer(bins, regions);
  const bool listed = dealer.bin >= 0 && chunks.is_listed(bins, dealer.bin);
  auto entry = static_cast<uint32_t>(listed ? chunks.offset(dealer.bin, dealer.chunk) : 0);
  dealer.deal(bins, chunks, [&](uint32_t mask, const uint32_t* rows) {
    for (mask = listed ? mask : 0; mask != 0; mask &= mask - 1) {
      bins.rows[entry++] = rows[lowest_bit(mask)];
    }
  });

  if (dealer.bin < 0 || dealer.chunk != 0) return;
  const Bin bin = chunks.bin(bins, dealer.bin);
  const auto length = static_cast<float>(bin.end - bin.begin + 1);
  by_length.keys[dealer.bin] =
      (bit_cast<uint32_t>(0x1p32F) >> 20) - 1 - (bit_cast<uint32_t>(length) >> 20);
  by_length.values[dealer.bin] = bin.index;
}

constexpr int kMaskThreads = 128;

/// A bin's entries are shared among `slices` blocks.
template <class Real>
__global__ __launch_bounds__(kMaskThreads) void mask_entries(const Splats<Real> splats,
                                                             const Bins bins, const Chunks chunks,
                                                             const uint32_t* by_length,
                                                             uint32_t slices) {
  const uint32_t slot = blockIdx.x / slices;
  const uint32_t first = blockIdx.x % slices * kMaskThreads + threadIdx.x;
  const Bin bin = chunks.bin(bins, by_length[slot]);
  if (first == 0) bins.bins[slot] = bin;
  if (bin.listed == 0) return;

  const tiles::TilePlace place = bins.tiling.place(bin.index);
  for (uint32_t entry = bin.begin + first; entry < bin.end; entry += slices * kMaskThreads) {
    const uint32_t row = bins.rows[entry];
    bins.masks[entry] = Outline<Real>(splats.mean(row), splats.footprint(row)).tiles_in(place);
  }
}

}  // namespace

template <class Real>
void sort_into_bins(Cuda& cuda, const Splats<Real>& splats, const Bins& bins) {
  const Regions regions(splats.views, bins.tiling.down, bins.tiling.across);
  const int64_t blocks = kBlocksPerMultiprocessor * cuda.multiprocessors();
  const Chunks chunks = Chunks::allocate(
      cuda, splats, bins,
      clamp<int64_t>(splats.count / kThreads, 1, divide_up(blocks, regions.count)));
  sort_by_depth(cuda, splats, bins, chunks.visible);

  const Grid grid{regions.count * chunks.per_view, kThreads};
  const int64_t count = bins.tiling.count;
  const Pairs<uint32_t> by_length{cuda.scratch<uint32_t>(count), cuda.scratch<uint32_t>(count)};
  launch(cuda, count_entries, grid, bins, regions, chunks);
  chunks.scan(cuda, bins);
  launch(cuda, write_entries, grid, bins, regions, chunks, by_length);

  // Real scenes' longest lists are twenty times the median, and must not be the last to start.
  const uint32_t* longest_first = sort_pairs(cuda, by_length, count, kLengthKeyBits).values;
  const auto slices = static_cast<uint32_t>(clamp<int64_t>(splats.rows() / count / 64, 2, 16));
  launch(cuda, mask_entries<Real>, {count * slices, kMaskThreads}, splats, bins, chunks,
         longest_first, slices);
}

template void sort_into_bins(Cuda&, const Splats<float>&, const Bins&);
template void sort_into_bins(Cuda&, const Splats<double>&, const Bins&);

}  // namespace backlit::gaussians
