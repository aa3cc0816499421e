// Rasterizing on CUDA, by size class, into a buffer of 64-bit depth-and-id words.
//
//  1. A thread sets up each triangle. Those no larger than a tile are drawn at once: the warp lays
//     their candidate pixels end to end and takes 32 at a time. Any other is queued.
//  2. Warps work through the queue. They clip, and cut triangles into a patch per screen tile. They
//     draw the patches that hold few pixels, and list the others with their tile.
//  3. A block takes each tile, draws its patches in registers, and writes the outputs.
//
// Nothing is dropped and the host never waits. A patch that finds its tile full is drawn by the
// warp that holds it, and if the queue overflows, step 2 looks at every triangle again.
#include "mesh/pixels_cuda.cuh"
#include "mesh/rasterize/rasterize.h"

namespace backlit::mesh {
namespace {

/// With this many pixels in its bounds, a patch is cheaper to draw in its tile than by atomics.
/// A quarter of a tile; the workload `lowpoly` of benchmarks/mesh.py is the most sensitive to it.
constexpr int kLeastListedPixels = 256;
constexpr int kPatchesPerTile = 64;

/// So that no warp is left alone with a whole screen, a large triangle is queued in several parts.
constexpr int kTilesPerPart = 64;
constexpr int kMostParts = 32;

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / warp::kSize;
constexpr int kQueueBlocksPerMultiprocessor = 3;
constexpr int kRowsPerThread = kTileSize / kWarps;

struct alignas(16) Job {
  int image;
  int triangle;
  int part;
  int parts;
};

struct alignas(16) TilePatch {
  Patch patch;
  int triangle;
};

/// Counters start at -1, so that one fill clears them along with the words.
struct Canvas {
  uint64_t* words;
  int64_t* last_job;
  int* last_patches;  ///< One per tile.
  Job* jobs;
  int64_t job_capacity;
  TilePatch* patches;
  int patch_capacity;  ///< Per tile.
  int tile_columns;
  int tile_rows;
};

/// Draws one pixel of a patch whose origin is at index `origin`.
template <class Real>
BACKLIT_DEVICE void plot(const Drawing<Real>& drawing, const Canvas& canvas, const Patch& patch,
                         int triangle, int64_t origin, int x, int y) {
  if (!patch.covers(x, y)) return;
  const Fragment fragment{patch.depth_at(x, y), triangle};
  const int64_t i = origin + (y * drawing.extent.width + x);
  if (drawing.behind != nullptr &&
      !fragment.lies_behind(Fragment::from_word(drawing.behind[i]), drawing.keep_ties)) {
    return;
  }
  atomic_min(canvas.words + i, fragment.word());
}

// ---- Step 1

/// Each lane queues a triangle in `parts` parts, which may be none.
BACKLIT_DEVICE void enqueue(const Canvas& canvas, int image, int triangle, int parts) {
  if (!warp::any(parts > 0)) return;
  const int through = warp::prefix_sum(parts);
  int64_t slot = warp::lane() == warp::kSize - 1 ? atomic_add(canvas.last_job, through) + 1 : 0;
  slot = warp::read(slot, warp::kSize - 1) + through - parts;
  for (int part = 0; part < parts && slot + part < canvas.job_capacity; ++part) {
    canvas.jobs[slot + part] = {image, triangle, part, parts};
  }
}

/// A compact triangle, as a warp passes it among its lanes.
struct Stamp {
  Patch patch;
  int triangle;
  int corner;  ///< Of its bounds: the row above bit 16, the column below.
  int first_candidate;
  int width;  ///< Of its bounds, in the low byte; above it, 2^16 over that, rounded up.
};

/// Each lane brings a triangle with this many `candidates`, which may be none. Neighbouring lanes
/// then draw neighbouring pixels, so that their atomics share cache lines whatever the triangles'
/// sizes.
template <class Real>
BACKLIT_DEVICE void draw_stamps(const Drawing<Real>& drawing, const Canvas& canvas, int image,
                                Stamp stamp, int candidates) {
  // In 16-byte pieces, each with an array of its own, which avoids bank conflicts.
  using Piece = AlignedRow<int, 4>;
  using Pieces = Vec<Piece, sizeof(Stamp) / sizeof(Piece)>;
  __shared__ Piece shared[kWarps][4][warp::kSize];
  auto& stamps = shared[threadIdx.x / warp::kSize];

  const int through = warp::prefix_sum(candidates);
  const int total = warp::read(through, warp::kSize - 1);
  stamp.first_candidate = through - candidates;
  const int rank = count_bits(warp::ballot(candidates > 0) & warp::lanes_below());
  if (candidates > 0) {
    BACKLIT_UNROLL
    for (int i = 0; i < 4; ++i) stamps[i][rank] = bit_cast<Pieces>(stamp)[i];
  }
  warp::sync();

  const int64_t image_origin = drawing.extent.pixel(image, 0, 0).index;
  for (int base = 0, last_owner = -1; base < total; base += warp::kSize) {
    // A candidate belongs to the last triangle that starts at or before it.
    const int start = stamp.first_candidate - base;
    const uint32_t starts =
        warp::bitwise_or(candidates > 0 && in_range(start, warp::kSize) ? 1U << start : 0);
    const int owner = last_owner + count_bits(starts << (warp::kSize - 1 - warp::lane()));
    last_owner += count_bits(starts);

    const auto own = bit_cast<Stamp>(
        Pieces{stamps[0][owner], stamps[1][owner], stamps[2][owner], stamps[3][owner]});
    const int i = base + warp::lane() - own.first_candidate;
    const int y = i * (own.width >> 8) >> 16;
    const int x = i - y * (own.width & 0xff);
    const uint32_t corner = own.corner;
    const int64_t origin =
        image_origin + ((corner >> 16) * drawing.extent.width + (corner & 0xffff));
    if (base + warp::lane() < total) plot(drawing, canvas, own.patch, own.triangle, origin, x, y);
  }
  warp::sync();
}

/// A warp takes `batch` triangles at a time: 32, unless there are too few to occupy the device.
template <class Real>
__global__ void __launch_bounds__(kThreads)
    draw_compact(const Drawing<Real> drawing, const Canvas canvas, const Divisor blocks_per_image,
                 int batch, int stride) {
  auto image = static_cast<int>(blockIdx.x);
  const int warp_index =
      blocks_per_image.split(image) * kWarps + static_cast<int>(threadIdx.x) / warp::kSize;
  const auto [first, end] = drawing.range(image);

  for (int base = first + warp_index * batch; base < end; base += stride) {
    const int triangle = base + warp::lane();
    SnappedTriangle snapped{};
    const Placement placement = warp::lane() < batch && triangle < end
                                    ? drawing.set_up(image, triangle, snapped)
                                    : Placement::Outside;
    const Rectangle bounds = placement == Placement::Crossing
                                 ? Rectangle{0, 0, drawing.extent.width, drawing.extent.height}
                                 : snapped.bounds(drawing.extent);
    Stamp stamp{};
    int candidates = 0;
    int parts = 0;
    if (placement == Placement::Inside && snapped.compact()) {
      const int per_width =
          static_cast<int>(65536 * reciprocal(static_cast<float>(bounds.width()))) + 1;
      stamp = {snapped.patch<int>(bounds.left, bounds.top), triangle,
               bounds.top << 16 | bounds.left, 0, per_width << 8 | bounds.width()};
      candidates = bounds.width() * bounds.height();
    } else if (placement != Placement::Outside) {
      const Rectangle tiles = bounds.tiles();
      parts = min(divide_up(tiles.width() * tiles.height(), kTilesPerPart), kMostParts);
    }
    enqueue(canvas, image, triangle, parts);
    draw_stamps(drawing, canvas, image, stamp, candidates);
  }
}

// ---- Step 2

/// The warp draws the `pixels` of a patch whose origin is (left, top).
template <class Real>
BACKLIT_DEVICE void sweep(const Drawing<Real>& drawing, const Canvas& canvas, const Job& job,
                          const Patch& patch, int left, int top, const Rectangle& pixels) {
  const int64_t origin = drawing.extent.pixel(job.image, left, top).index;
  for (int y = pixels.top + warp::lane() / 8; y < pixels.bottom; y += 4) {
    for (int x = pixels.left + warp::lane() % 8; x < pixels.right; x += 8) {
      plot(drawing, canvas, patch, job.triangle, origin, x - left, y - top);
    }
  }
}

/// Returns whether the tile had room.
BACKLIT_DEVICE bool add_to_tile(const Canvas& canvas, const Job& job, int column, int row,
                                const Patch& patch) {
  const int64_t tile = (int64_t{job.image} * canvas.tile_rows + row) * canvas.tile_columns + column;
  const auto slot = static_cast<uint32_t>(atomic_add(canvas.last_patches + tile, 1) + 1);
  if (slot >= static_cast<uint32_t>(canvas.patch_capacity)) return false;
  canvas.patches[tile * canvas.patch_capacity + slot] = {patch, job.triangle};
  return true;
}

/// The warp draws its part of one triangle.
template <class Real>
BACKLIT_DEVICE void draw_together(const Drawing<Real>& drawing, const Canvas& canvas,
                                  const Job& job, const SnappedTriangle& snapped) {
  const Rectangle bounds = snapped.bounds(drawing.extent);
  if (snapped.compact()) {
    if (job.part > 0) return;
    const Patch patch = snapped.patch<int>(bounds.left, bounds.top);
    return sweep(drawing, canvas, job, patch, bounds.left, bounds.top, bounds);
  }

  // A lane per tile.

  const Rectangle tiles = bounds.tiles();
  const int count = tiles.width() * tiles.height();
  for (int base = job.part * warp::kSize; base < count; base += job.parts * warp::kSize) {
    const int i = base + warp::lane();
    const int column = tiles.left + i % tiles.width();
    const int row = tiles.top + min(i / tiles.width(), tiles.height());
    const Patch patch = snapped.patch<int64_t>(column * kTileSize, row * kTileSize);
    bool pending = i < count && patch.may_cover_tile();
    const Rectangle pixels = Rectangle::of_tile(column, row) & bounds;
    if (pending && pixels.width() * pixels.height() >= kLeastListedPixels) {
      pending = !add_to_tile(canvas, job, column, row, patch);
    }

    for (uint32_t lanes = warp::ballot(pending); lanes != 0; lanes &= lanes - 1) {
      const int lane = lowest_bit(lanes);
      const Rectangle tile = Rectangle::of_tile(warp::read(column, lane), warp::read(row, lane));
      sweep(drawing, canvas, job, warp::read(patch, lane), tile.left, tile.top, tile & bounds);
    }
  }
}

template <class Real>
__global__ void __launch_bounds__(kThreads, kQueueBlocksPerMultiprocessor)
    draw_queued(const Drawing<Real> drawing, const Canvas canvas) {
  const int triangles = drawing.geometry.triangles.count;
  const bool overflowed = *canvas.last_job >= canvas.job_capacity;
  const int64_t jobs =
      overflowed ? int64_t{drawing.extent.images} * triangles : *canvas.last_job + 1;

  // Jobs are dealt out to the warps in turn. Each lane sets up one, and then the warp draws them.
  const int64_t warps = int64_t{gridDim.x} * kWarps;
  for (int64_t base = global_thread() / warp::kSize; base < jobs; base += warps * warp::kSize) {
    const int64_t i = base + warps * warp::lane();
    Job job{};
    SnappedTriangle snapped{};
    Placement placement = Placement::Outside;
    if (i < jobs) {
      job = overflowed ? Job{static_cast<int>(i / triangles), static_cast<int>(i % triangles), 0, 1}
                       : canvas.jobs[i];
      const auto [first, end] = drawing.range(job.image);
      if (job.triangle >= first && job.triangle < end) {
        placement = drawing.set_up(job.image, job.triangle, snapped);
      }
    }

    const uint32_t crossing = warp::ballot(placement == Placement::Crossing);
    const uint32_t inside = warp::ballot(placement == Placement::Inside && !snapped.compact());
    for (uint32_t lanes = inside; lanes != 0; lanes &= lanes - 1) {
      const int lane = lowest_bit(lanes);
      draw_together(drawing, canvas, warp::read(job, lane), warp::read(snapped, lane));
    }
    if (crossing == 0) continue;

    typename Viewport<Real>::Polygon polygon{};
    if (placement == Placement::Crossing) polygon = drawing.clip(job.image, job.triangle);
    for (int piece = 0; warp::any(piece < polygon.pieces); ++piece) {
      snapped = polygon.piece(piece);
      const bool visible = piece < polygon.pieces && drawing.accept(snapped);
      for (uint32_t lanes = warp::ballot(visible); lanes != 0; lanes &= lanes - 1) {
        const int lane = lowest_bit(lanes);
        draw_together(drawing, canvas, warp::read(job, lane), warp::read(snapped, lane));
      }
    }
  }
}

// ---- Step 3

template <class Real>
__global__ void __launch_bounds__(kThreads)
    finish_tiles(const Drawing<Real> drawing, const Canvas canvas, const TileGrid grid,
                 const RasterWriter<Real> writer) {
  const Vec3<int> tile = grid.tile();
  const int x = warp::lane();
  const int first_y = static_cast<int>(threadIdx.x) / warp::kSize * kRowsPerThread;
  const auto pixel_at = [&](int row) {
    return drawing.extent.pixel(tile.z, tile.x * kTileSize + x, tile.y * kTileSize + first_y + row);
  };

  uint64_t words[kRowsPerThread];
  BACKLIT_UNROLL
  for (int row = 0; row < kRowsPerThread; ++row) {
    const Pixel pixel = pixel_at(row);
    words[row] = pixel.inside ? canvas.words[pixel.index] : 0;
  }

  const auto count =
      static_cast<int>(min<uint32_t>(canvas.last_patches[blockIdx.x] + 1U, canvas.patch_capacity));
  if (count > 0) {
    __shared__ TilePatch patches[kPatchesPerTile];
    if (static_cast<int>(threadIdx.x) < count) {
      patches[threadIdx.x] =
          canvas.patches[int64_t{blockIdx.x} * canvas.patch_capacity + threadIdx.x];
    }
    __syncthreads();

    Fragment peeled[kRowsPerThread];
    BACKLIT_UNROLL
    for (int row = 0; row < kRowsPerThread; ++row) {
      const Pixel pixel = pixel_at(row);
      peeled[row] = drawing.behind != nullptr && pixel.inside
                        ? Fragment::from_word(drawing.behind[pixel.index])
                        : Fragment{-kInfinity<float>, -1};
    }
    for (int i = 0; i < count; ++i) {
      const auto [patch, triangle] = patches[i];
      BACKLIT_UNROLL
      for (int row = 0; row < kRowsPerThread; ++row) {
        const Fragment fragment{patch.depth_at(x, first_y + row), triangle};
        if (patch.covers(x, first_y + row) &&
            fragment.lies_behind(peeled[row], drawing.keep_ties)) {
          words[row] = min(words[row], fragment.word());
        }
      }
    }
  }

  BACKLIT_UNROLL
  for (int row = 0; row < kRowsPerThread; ++row) {
    const Pixel pixel = pixel_at(row);
    if (pixel.inside) writer.write(drawing.geometry, pixel, words[row]);
  }
}

Canvas make_canvas(Cuda& cuda, const Extent& extent, int triangles, int64_t tiles) {
  Canvas canvas{.tile_columns = divide_up(extent.width, kTileSize),
                .tile_rows = divide_up(extent.height, kTileSize)};
  // Only long or clipped triangles are queued, so a job for every eight pixels is seldom too few.
  canvas.job_capacity =
      min(int64_t{extent.images} * triangles * kMostParts, extent.count() / 8 + (1 << 14));
  if (int64_t{extent.width} * extent.height > kTileSize * kTileSize) {
    canvas.patch_capacity = static_cast<int>(min<int64_t>(kPatchesPerTile, int64_t{2} * triangles));
  }

  // One allocation, in units of 16 bytes; the part to be cleared comes first.
  using Unit = Job;
  const int64_t cleared = divide_up(extent.count() + 1 + divide_up(tiles, 2), 2);
  const int64_t patch_units =
      tiles * canvas.patch_capacity * int64_t{sizeof(TilePatch) / sizeof(Unit)};
  Unit* memory = cuda.scratch<Unit>(cleared + canvas.job_capacity + patch_units);
  cuda.fill_bytes(memory, 0xff, cleared * sizeof(Unit));
  canvas.words = reinterpret_cast<uint64_t*>(memory);
  canvas.last_job = reinterpret_cast<int64_t*>(canvas.words + extent.count());
  canvas.last_patches = reinterpret_cast<int*>(canvas.last_job + 1);
  canvas.jobs = memory + cleared;
  canvas.patches = reinterpret_cast<TilePatch*>(canvas.jobs + canvas.job_capacity);
  return canvas;
}

}  // namespace

template <class Real>
void draw(Cuda& cuda, const Drawing<Real>& drawing, const RasterWriter<Real>& writer) {
  const Extent extent = drawing.extent;
  const int triangles = drawing.geometry.triangles.count;
  const TileGrid grid(extent, kTileSize, kTileSize);
  const Canvas canvas = make_canvas(cuda, extent, triangles, grid.blocks);

  if (triangles > 0) {
    const int resident_blocks = kQueueBlocksPerMultiprocessor * cuda.multiprocessors();
    const auto batch = static_cast<int>(clamp<int64_t>(
        int64_t{triangles} * extent.images / (int64_t{resident_blocks} * kWarps), 1, warp::kSize));
    int blocks = divide_up(triangles, batch * kWarps);
    // Only the device knows the ranges. Expect them to share out the triangles; blocks loop if not.
    if (drawing.ranges.data != nullptr) {
      blocks = min(blocks, divide_up(2 * blocks + 4 * resident_blocks, extent.images));
    }
    launch(cuda, draw_compact<Real>, {int64_t{blocks} * extent.images, kThreads}, drawing, canvas,
           Divisor(blocks), batch, blocks * batch * kWarps);
    launch(cuda, draw_queued<Real>,
           {min<int64_t>(resident_blocks, divide_up(canvas.job_capacity, kWarps)), kThreads},
           drawing, canvas);
  }
  launch(cuda, finish_tiles<Real>, {grid.blocks, kThreads}, drawing, canvas, grid, writer);
}

template void draw(Cuda&, const Drawing<float>&, const RasterWriter<float>&);
template void draw(Cuda&, const Drawing<double>&, const RasterWriter<double>&);
template void for_each_pixel(Cuda&, const Extent&, const RasterizeBackward<float>&);
template void for_each_pixel(Cuda&, const Extent&, const RasterizeBackward<double>&);

}  // namespace backlit::mesh
