// A block deals one chunk of the depth order to a region of 32 x 32 bins, 256 splats at a time.
//
// A box is a range of columns and a range of rows. So the block makes a mask of its splats for each
// column and for each row, and a bin's splats are the AND of the two. An entry's place in its list
// is then a count of bits, and any thread can write any entry: the threads share them evenly,
// however much the splats differ in size.
#include "core/cuda/block.cuh"
#include "core/cuda/launch.cuh"
#include "gaussians/bin/passes.h"

namespace backlit::gaussians {
namespace {

constexpr int kRegionSize = warp::kSize;
constexpr int kRegionBins = kRegionSize * kRegionSize;
constexpr int kThreads = 256;
constexpr int kWarps = kThreads / warp::kSize;
constexpr int kBlocksPerMultiprocessor = 8;

using Regions = tiles::Tiling<kRegionSize>;

/// The bins of a region from `first` up to `end`.
struct BinRange {
  Vec2<int> first, end;

  [[nodiscard]] BACKLIT_DEVICE int area() const { return (end.x - first.x) * (end.y - first.y); }

  /// A bit for each of its columns or rows.
  [[nodiscard]] BACKLIT_DEVICE uint32_t bits(int axis) const {
    return area() > 0 ? ~0U >> (kRegionSize - (end[axis] - first[axis])) << first[axis] : 0;
  }
};

/// What one block deals.
struct Share {
  tiles::TilePlace region;
  uint32_t chunk;
  Vec2<uint32_t> ranks;

  BACKLIT_DEVICE Share(const Regions& regions, const Chunks& chunks, uint32_t block)
      : region(regions.place(block % static_cast<uint32_t>(regions.count))),
        chunk(block / static_cast<uint32_t>(regions.count)),
        ranks(chunks.ranks(region.view, chunk, kThreads)) {}

  [[nodiscard]] BACKLIT_DEVICE BinRange range(const Bins& bins, uint32_t rank) const {
    const TileBox box = rank < ranks[1] ? bins.boxes[rank] : TileBox{};
    const Vec2<int> origin{static_cast<int>(region.left), static_cast<int>(region.top)};
    const auto inside = [&](const Vec2<int>& bin) {
      return min(max(bin - origin, Vec2<int>{}), Vec2<int>{kRegionSize, kRegionSize});
    };
    return {inside(box.first_bin()), inside(box.end_bin())};
  }

  /// The number of the region's bin (x, y), or -1 outside the picture.
  [[nodiscard]] BACKLIT_DEVICE int64_t bin(const Bins& bins, int x, int y) const {
    if (region.left + x >= bins.tiling.across || region.top + y >= bins.tiling.down) return -1;
    return region.view * bins.per_view() + (region.top + y) * bins.tiling.across + region.left + x;
  }
};

/// Each box marks its corners with ±1, and a summed-area table of the marks counts the boxes.
__global__ __launch_bounds__(kThreads) void count_entries(const Bins bins, const Regions regions,
                                                          const Chunks chunks) {
  constexpr int kSide = kRegionSize + 1;
  __shared__ int table[kSide][kSide];
  const Share share(regions, chunks, blockIdx.x);
  for (int i = threadIdx.x; i < kSide * kSide; i += kThreads) table[i / kSide][i % kSide] = 0;
  __syncthreads();

  constexpr int kInFlight = 4;
  for (uint32_t rank = share.ranks[0] + threadIdx.x; rank < share.ranks[1];
       rank += kInFlight * kThreads) {
    BinRange ranges[kInFlight];
    BACKLIT_UNROLL
    for (int i = 0; i < kInFlight; ++i) ranges[i] = share.range(bins, rank + i * kThreads);
    BACKLIT_UNROLL
    for (const BinRange& range : ranges) {
      if (range.area() == 0) continue;
      atomic_add(&table[range.first.y][range.first.x], 1);
      atomic_add(&table[range.first.y][range.end.x], -1);
      atomic_add(&table[range.end.y][range.first.x], -1);
      atomic_add(&table[range.end.y][range.end.x], 1);
    }
  }
  __syncthreads();

  const int lane = warp::lane();
  for (int y = block::warp_index(); y < kRegionSize; y += kWarps) {
    table[y][lane] = warp::prefix_sum(table[y][lane]);
  }
  __syncthreads();
  for (int x = block::warp_index(); x < kRegionSize; x += kWarps) {
    const int count = warp::prefix_sum(table[lane][x]);
    const int64_t bin = share.bin(bins, x, lane);
    if (bin >= 0) chunks.offset(bin, share.chunk) = count;
  }
  if (global_thread() == 0) chunks.offset(bins.tiling.count, 0) = 0;
}

/// One block sorts the bins by `length_class`, by counting.
BACKLIT_DEVICE void store_longest_first(const Bins& bins, const Chunks& chunks) {
  static_assert(tiles::kLengthClasses * kWarps == kThreads);
  __shared__ uint32_t slots[tiles::kLengthClasses][kWarps];
  const auto count = static_cast<uint32_t>(bins.tiling.count);
  const uint32_t per_warp = divide_up(count, kThreads) * warp::kSize;
  const uint32_t first = block::warp_index() * per_warp + warp::lane();

  const auto take_slots = [&](bool store) {
    for (uint32_t i = first; i < first + per_warp; i += warp::kSize) {
      const Bin bin = i < count ? chunks.bin(bins, i) : Bin{};
      const int key = tiles::length_class(bin.end - bin.begin);
      const uint32_t peers = warp::match(key) & warp::ballot(i < count);
      uint32_t& next = slots[key][block::warp_index()];
      const uint32_t slot = next + count_bits(peers & warp::lanes_below());
      warp::sync();
      if (peers >> warp::lane() == 1) next = slot + 1;
      if (store && i < count) bins.bins[slot] = bin;
      warp::sync();
    }
    __syncthreads();
  };

  uint32_t& own = slots[threadIdx.x / kWarps][threadIdx.x % kWarps];
  own = 0;
  __syncthreads();
  take_slots(false);
  own = block::prefix_sum<kWarps>(own) - own;
  __syncthreads();
  take_slots(true);
}

/// What a block knows of the 256 splats that it is dealing.
template <class Real>
struct Batch {
  AlignedRow<uint32_t, kWarps> in_column[kRegionSize], in_row[kRegionSize];
  uint32_t entries_through[kThreads];  ///< Of each splat and those before it.
  uint32_t rows[kThreads];
  uint8_t left[kThreads], top[kThreads], width[kThreads];
  Outline<Real> outlines[kThreads];

  /// The splat that entry `i` belongs to.
  [[nodiscard]] BACKLIT_DEVICE int owner(uint32_t i) const {
    int splat = 0;
    BACKLIT_UNROLL
    for (int step = kThreads / 2; step > 0; step /= 2) {
      if (entries_through[splat + step - 1] <= i) splat += step;
    }
    return splat;
  }

  /// How many splats before this one are in bin (x, y).
  [[nodiscard]] BACKLIT_DEVICE int ahead_of(int splat, int x, int y) const {
    const AlignedRow<uint32_t, kWarps> column = in_column[x];
    const AlignedRow<uint32_t, kWarps> row = in_row[y];
    int count = 0;
    BACKLIT_UNROLL
    for (int i = 0; i < kWarps; ++i) {
      const int before = clamp(splat - i * warp::kSize, 0, warp::kSize);
      count += count_bits(column.value[i] & row.value[i] &
                          static_cast<uint32_t>((uint64_t{1} << before) - 1));
    }
    return count;
  }
};

/// The first block orders the bins meanwhile.
template <class Real>
__global__ __launch_bounds__(kThreads) void write_entries(const Splats<Real> splats,
                                                          const Bins bins, const Regions regions,
                                                          const Chunks chunks) {
  if (blockIdx.x == 0) return store_longest_first(bins, chunks);
  const Share share(regions, chunks, blockIdx.x - 1);
  if (share.ranks[0] == share.ranks[1]) return;

  __shared__ Batch<Real> batch;
  // Where each bin's entries of this batch start, and where those of the next will.
  __shared__ uint32_t starts[kRegionBins], ends[kRegionBins];
  for (int i = threadIdx.x; i < kRegionBins; i += kThreads) {
    const int64_t bin = share.bin(bins, i % kRegionSize, i / kRegionSize);
    ends[i] =
        static_cast<uint32_t>(bin < 0 ? 0 : min(chunks.offset(bin, share.chunk), bins.capacity));
  }

  // Boxes are read two batches ahead, and the splats in the region one.
  struct Boxed {
    BinRange range;
    uint32_t row;
  };
  const auto read = [&](uint32_t rank) {
    return Boxed{share.range(bins, rank), rank < share.ranks[1] ? bins.order[rank] : 0};
  };
  uint32_t rank = share.ranks[0] + threadIdx.x;
  Boxed current = read(rank);
  Boxed next = read(rank + kThreads);
  Vec2<Real> mean{};
  Footprint<Real> footprint{};
  const auto gather = [&] {
    if (current.range.area() == 0) return;
    mean = splats.mean(current.row);
    footprint = splats.footprint(current.row);
  };
  gather();

  for (; rank - threadIdx.x < share.ranks[1]; rank += kThreads) {
    const BinRange range = current.range;
    const uint32_t through = block::prefix_sum<kWarps>(static_cast<uint32_t>(range.area()));
    batch.entries_through[threadIdx.x] = through;
    batch.in_column[warp::lane()].value[block::warp_index()] = warp::transposed_bits(range.bits(0));
    batch.in_row[warp::lane()].value[block::warp_index()] = warp::transposed_bits(range.bits(1));
    if (range.area() > 0) {
      batch.rows[threadIdx.x] = current.row;
      batch.left[threadIdx.x] = range.first.x;
      batch.top[threadIdx.x] = range.first.y;
      batch.width[threadIdx.x] = range.end.x - range.first.x;
      batch.outlines[threadIdx.x] = Outline<Real>(mean, footprint);
    }
    for (int i = threadIdx.x; i < kRegionBins; i += kThreads) starts[i] = ends[i];
    current = next;
    gather();
    next = read(rank + 2 * kThreads);
    __syncthreads();

    for (uint32_t i = threadIdx.x; i < batch.entries_through[kThreads - 1]; i += kThreads) {
      const int splat = batch.owner(i);
      const uint32_t within = i - (splat > 0 ? batch.entries_through[splat - 1] : 0);
      const int x = batch.left[splat] + within % batch.width[splat];
      const int y = batch.top[splat] + within / batch.width[splat];
      const uint32_t entry = starts[y * kRegionSize + x] + batch.ahead_of(splat, x, y);
      if (entry >= bins.capacity) continue;
      atomic_add(&ends[y * kRegionSize + x], 1);
      bins.rows[entry] = batch.rows[splat];
      bins.masks[entry] =
          batch.outlines[splat].tiles_in({share.region.view, (share.region.top + y) * kBinSize,
                                          (share.region.left + x) * kBinSize});
    }
  }
}

}  // namespace

template <class Real>
void sort_into_bins(Cuda& cuda, const Splats<Real>& splats, const Bins& bins) {
  const Regions regions(splats.views, bins.tiling.down, bins.tiling.across);
  // Enough chunks to fill the device, unless their counts would outweigh their splats.
  const int64_t blocks = kBlocksPerMultiprocessor * cuda.multiprocessors();
  const int64_t least_splats = kThreads * min<int64_t>(regions.across * regions.down, 4);
  const Chunks chunks = Chunks::allocate(
      cuda, splats, bins,
      clamp<int64_t>(splats.count / least_splats, 1, divide_up(blocks, regions.count)));
  sort_by_depth(cuda, splats, bins, chunks.visible);

  const int64_t shares = regions.count * chunks.per_view;
  launch(cuda, count_entries, {shares, kThreads}, bins, regions, chunks);
  chunks.scan(cuda, bins);
  launch(cuda, write_entries<Real>, {1 + shares, kThreads}, splats, bins, regions, chunks);
}

template void sort_into_bins(Cuda&, const Splats<float>&, const Bins&);
template void sort_into_bins(Cuda&, const Splats<double>&, const Bins&);

}  // namespace backlit::gaussians
