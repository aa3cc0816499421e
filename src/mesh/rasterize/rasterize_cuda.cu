// Rasterizing on CUDA, by size class, into a buffer of 64-bit depth-and-id words.
//
//  1. A thread sets up each triangle. It draws a small one at once, and queues any other.
//  2. Warps work through the queue. They clip, draw medium triangles 8 x 4 pixels at a time, and
//     sort the patches of large ones into screen tiles.
//  3. A block takes each tile, draws its patches in registers, and writes the outputs.
//
// Nothing is dropped and the host never waits. A patch that finds its tile full is drawn by the
// warp that holds it, and if the queue overflows, step 2 looks at every triangle again.
#include "mesh/pixels_cuda.cuh"
#include "mesh/rasterize/rasterize.h"

namespace backlit::mesh {
namespace {

// The classes, by the pixels in a triangle's bounds; chosen with benchmarks/mesh.py.
constexpr int kMostSmallPixels = 128;
constexpr int kLeastLargePixels = 4096;

constexpr int kPatchesPerTile = 64;

/// So that no warp is left alone with a whole screen, a large triangle is queued in several parts.
constexpr int kTilesPerPart = 128;
constexpr int kMostParts = 32;

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / warp::kSize;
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

BACKLIT_DEVICE int64_t area_of(const Rectangle& r) { return int64_t{r.width()} * r.height(); }

BACKLIT_DEVICE bool is_small(const SnappedTriangle& snapped, const Rectangle& bounds) {
  return snapped.compact() && bounds.width() * bounds.height() <= kMostSmallPixels;
}

/// Draws one pixel of a patch whose origin is at index `origin`.
template <class Real>
BACKLIT_DEVICE void plot(const Drawing<Real>& drawing, const Canvas& canvas, const Patch& patch,
                         int triangle, int64_t origin, int x, int y) {
  if (!patch.covers(x, y)) return;
  const Fragment fragment{patch.depth_at(x, y), triangle};
  const int64_t i = origin + (y * drawing.extent.width + x);
  if (drawing.behind != nullptr && !fragment.lies_behind(Fragment::from_word(drawing.behind[i]))) {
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

template <class Real>
__global__ void __launch_bounds__(kThreads)
    draw_small(const Drawing<Real> drawing, const Canvas canvas, const Divisor blocks_per_image,
               int stride) {
  auto image = static_cast<int>(blockIdx.x);
  const int block = blocks_per_image.split(image);
  const auto [first, end] = drawing.range(image);

  for (int base = first + block * kThreads; base < end; base += stride) {
    const int triangle = base + static_cast<int>(threadIdx.x);
    SnappedTriangle snapped{};
    const Placement placement =
        triangle < end ? drawing.set_up(image, triangle, snapped) : Placement::Outside;
    const Rectangle bounds = placement == Placement::Crossing
                                 ? Rectangle{0, 0, drawing.extent.width, drawing.extent.height}
                                 : snapped.bounds(drawing.extent);
    int parts = 0;
    if (placement == Placement::Inside && is_small(snapped, bounds)) {
      // One loop rather than two, so that lanes with tall and with wide triangles stay together.
      const Patch patch = snapped.patch<int>(bounds.left, bounds.top);
      const int64_t origin = drawing.extent.pixel(image, bounds.left, bounds.top).index;
      for (int x = 0, y = 0; y < bounds.height();) {
        plot(drawing, canvas, patch, triangle, origin, x, y);
        const bool wraps = ++x == bounds.width();
        x = wraps ? 0 : x;
        y += wraps;
      }
    } else if (placement != Placement::Outside) {
      const Rectangle tiles = bounds.tiles();
      parts = min(divide_up(tiles.width() * tiles.height(), kTilesPerPart), kMostParts);
    }
    enqueue(canvas, image, triangle, parts);
  }
}

// ---- Step 2

/// The warp draws the `pixels` of a patch whose origin is (left, top).
template <class Real>
BACKLIT_DEVICE void stamp(const Drawing<Real>& drawing, const Canvas& canvas, const Job& job,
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
    return stamp(drawing, canvas, job, patch, bounds.left, bounds.top, bounds);
  }

  // A lane per tile.
  const bool large = area_of(bounds) >= kLeastLargePixels;
  const Rectangle tiles = bounds.tiles();
  const int count = tiles.width() * tiles.height();
  for (int base = job.part * warp::kSize; base < count; base += job.parts * warp::kSize) {
    const int i = base + warp::lane();
    const int column = tiles.left + i % tiles.width();
    const int row = tiles.top + min(i / tiles.width(), tiles.height());
    const Patch patch = snapped.patch<int64_t>(column * kTileSize, row * kTileSize);
    bool pending = i < count && patch.may_cover_tile();
    if (pending && large) pending = !add_to_tile(canvas, job, column, row, patch);

    for (uint32_t lanes = warp::ballot(pending); lanes != 0; lanes &= lanes - 1) {
      const int lane = lowest_bit(lanes);
      const Rectangle tile = Rectangle::of_tile(warp::read(column, lane), warp::read(row, lane));
      stamp(drawing, canvas, job, warp::read(patch, lane), tile.left, tile.top, tile & bounds);
    }
  }
}

template <class Real>
__global__ void __launch_bounds__(kThreads)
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
    const uint32_t inside = warp::ballot(placement == Placement::Inside &&
                                         !is_small(snapped, snapped.bounds(drawing.extent)));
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
        if (patch.covers(x, first_y + row) && fragment.lies_behind(peeled[row])) {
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
  // The queue holds enough triangles to cover every image eight times over.
  canvas.job_capacity =
      min(int64_t{extent.images} * triangles * kMostParts, extent.count() / 8 + (1 << 14));
  if (int64_t{extent.width} * extent.height >= kLeastLargePixels) {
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
    // Only the device knows the ranges. Expect them to share out the triangles; blocks loop if not.
    const int resident_blocks = 4 * cuda.multiprocessors();
    int blocks = divide_up(triangles, kThreads);
    if (drawing.ranges.data != nullptr) {
      blocks = min(blocks, divide_up(2 * blocks + 4 * resident_blocks, extent.images));
    }
    launch(cuda, draw_small<Real>, {int64_t{blocks} * extent.images, kThreads}, drawing, canvas,
           Divisor(blocks), blocks * kThreads);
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
