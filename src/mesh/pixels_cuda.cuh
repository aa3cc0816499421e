// CUDA's schedule for per-pixel bodies: a thread per pixel. A warp takes 8 x 4 pixels, compact
// enough to share triangles and texels and wide enough to fill memory sectors, and a block takes
// 32 x 4. Both tiles change shape to fit images that are thinner than that.
#pragma once

#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
#include "mesh/pixels.h"

namespace backlit::mesh {

struct WarpLanes {
  static BACKLIT_DEVICE bool any(bool vote) { return warp::any(vote); }
  static BACKLIT_DEVICE int block() { return static_cast<int>(blockIdx.x); }

  template <class Key>
  static BACKLIT_DEVICE warp::Peers peers(Key key, bool active) {
    return {key, active};
  }

  /// Calls `body(value, which)` for each of a lane's two `wanted` tasks, on whichever lane is free.
  template <class Value, class Body>
  static BACKLIT_DEVICE void share_out(const Vec2<bool>& wanted, const Value& value,
                                       const Body& body) {
    __shared__ uint8_t all_tasks[4][2 * warp::kSize];
    uint8_t* tasks = all_tasks[threadIdx.x / warp::kSize];
    if (!any(wanted.x | wanted.y)) return;
    uint32_t count = 0;
    BACKLIT_UNROLL
    for (int which = 0; which < 2; ++which) {
      const uint32_t slot = warp::take_slot(count, wanted[which]);
      if (wanted[which]) tasks[slot] = which * warp::kSize + warp::lane();
    }
    warp::sync();
    BACKLIT_DO_NOT_UNROLL
    for (uint32_t i = warp::lane(); i - warp::lane() < count; i += warp::kSize) {
      const int task = i < count ? tasks[i] : 0;
      const Value owners = warp::read(value, task % warp::kSize);
      if (i < count) body(owners, task / warp::kSize);
    }
  }
};

/// Divides numbers below 2^31 by a multiplication and a shift (Granlund and Montgomery 1994).
class Divisor {
 public:
  explicit Divisor(int value)
      : value_(value),
        shift_(31 + static_cast<int>(std::bit_width(static_cast<uint32_t>(value - 1)))),
        multiplier_(static_cast<uint32_t>(divide_up(uint64_t{1} << shift_, value))) {}

  /// Leaves the quotient in `number` and returns the remainder.
  BACKLIT_DEVICE int split(int& number) const {
    const int whole = number;
    number = static_cast<int>((uint64_t{multiplier_} * static_cast<uint32_t>(whole)) >> shift_);
    return whole - number * value_;
  }

 private:
  int value_;
  int shift_;
  uint32_t multiplier_;
};

/// A one-dimensional grid of blocks, laid over a batch of images as tiles.
struct TileGrid {
  TileGrid(const Extent& extent, int tile_width, int tile_height)
      : blocks(int64_t{extent.images} * divide_up(extent.width, tile_width) *
               divide_up(extent.height, tile_height)),
        columns(divide_up(extent.width, tile_width)),
        rows(divide_up(extent.height, tile_height)) {}

  /// The calling block's column, row and image.
  [[nodiscard]] BACKLIT_DEVICE Vec3<int> tile(bool backwards = false) const {
    auto rest = static_cast<int>(backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    const int column = columns.split(rest);
    const int row = rows.split(rest);
    return {column, row, rest};
  }

  int64_t blocks;
  Divisor columns;
  Divisor rows;
};

inline constexpr int kPixelBlockBits = 7;

/// The base-two logarithms of the tiles' widths.
struct PixelTiles {
  explicit PixelTiles(const Extent& extent)
      : warp_bits(fit(extent, 5, 3)), block_bits(fit(extent, kPixelBlockBits, 5)) {}

  static int fit(const Extent& extent, int area_bits, int usual_bits) {
    const auto bits_for = [](int size) {
      return static_cast<int>(std::bit_width(static_cast<uint32_t>(size - 1)));
    };
    return min(max(usual_bits, area_bits - bits_for(extent.height)), bits_for(extent.width));
  }

  int warp_bits;
  int block_bits;
};

/// The blocks per multiprocessor that leave each thread this many of its 65,536 registers.
constexpr int blocks_for(int registers, int threads) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ != 800 && __CUDA_ARCH__ != 900
  registers = registers < 64 ? 64 : registers;  // Some GPUs hold only 1,024 threads.
#endif
  return 65536 / (registers * threads);
}

template <class Body>
concept HasUsualTwin = !std::is_same_v<typename Body::Usual, Body>;
template <class Body>
concept RunsBackwards = Body::kRunsBackwards;

template <class Body>
__global__ void __launch_bounds__(1 << kPixelBlockBits,
                                  blocks_for(Body::kRegisters, 1 << kPixelBlockBits))
    pixel_kernel(const Extent extent, const PixelTiles tiles, const TileGrid grid,
                 const Body body) {
  const auto [warp_bits, block_bits] = tiles;
  const auto warp_index = static_cast<int>(threadIdx.x / warp::kSize);
  const int across_bits = block_bits - warp_bits;
  const Vec3<int> tile = grid.tile(RunsBackwards<Body>);
  const int x = (tile.x << block_bits) + ((warp_index & ((1 << across_bits) - 1)) << warp_bits) +
                (warp::lane() & ((1 << warp_bits) - 1));
  const int y = (tile.y << (kPixelBlockBits - block_bits)) +
                ((warp_index >> across_bits) << (5 - warp_bits)) + (warp::lane() >> warp_bits);
  body(extent.pixel(tile.z, x, y), WarpLanes{});
}

template <class Body>
void for_each_pixel(Cuda& cuda, const Extent& extent, const Body& body) {
  if (extent.count() == 0) return;
  const PixelTiles tiles(extent);
  const TileGrid grid(extent, 1 << tiles.block_bits, 1 << (kPixelBlockBits - tiles.block_bits));
  const Grid blocks{grid.blocks, 1 << kPixelBlockBits};
  if constexpr (HasUsualTwin<Body>) {
    using Usual = typename Body::Usual;
    if (body.is_usual()) {
      return launch(cuda, pixel_kernel<Usual>, blocks, extent, tiles, grid,
                    std::bit_cast<Usual>(body));
    }
  }
  launch(cuda, pixel_kernel<Body>, blocks, extent, tiles, grid, body);
}

}  // namespace backlit::mesh
