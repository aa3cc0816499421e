// Mip levels on CUDA. Large textures make these passes cost more than the lookups, so each touches
// level 0 once: building does six levels per launch, and folding does them all in one.
#include "mesh/pixels_cuda.cuh"
#include "mesh/texture/mips.h"

namespace backlit::mesh {
namespace {

constexpr int kThreads = 256;
constexpr int kLevelsPerLaunch = 6;
constexpr int kTile = 1 << (kLevelsPerLaunch - 1);  ///< In texels of the first level that is built.

/// A block takes N channels of a tile. The levels halve evenly, so the planes can be treated as one
/// tall image. Threads take single numbers, which coalesces for any channel count.
template <class Reader, int N>
__global__ void __launch_bounds__(kThreads)
    halve_tiles(const Pyramid<Reader> pyramid, const TileGrid grid, int from, int to) {
  using Real = typename Reader::Real;
  __shared__ Real odd_levels[kTile * kTile * N];
  __shared__ Real even_levels[kTile * kTile * N / 4];
  const Vec3<int> tile = grid.tile();
  const MipLevels& levels = pyramid.levels;
  const int channels = pyramid.channels;

  // Calls `mean(y, x, channel)` for the tile's part of a level, and keeps and stores the results.
  const auto make_level = [&](int level, int side, Real* kept, const auto& mean) {
    const int64_t lines = levels.planes * levels.height(level);
    const auto make = [&](int i) {
      const int channel = i % N;
      const int x = i / N & (side - 1);
      const int y = i / N / side;
      const bool inside =
          tile.x * side + x < levels.width(level) && int64_t{tile.y} * side + y < lines;
      kept[i] = inside ? mean(y, x, channel) : 0;
    };
    BACKLIT_UNROLL
    for (int base = 0; base < side * side * N; base += kThreads) {
      if (base + static_cast<int>(threadIdx.x) < side * side * N) make(base + threadIdx.x);
    }

    // Storing comes apart from loading, so that a thread's loads are all in flight together.
    for (int i = threadIdx.x; i < side * side * N; i += kThreads) {
      const int column = tile.x * side + (i / N & (side - 1));
      const int64_t line = int64_t{tile.y} * side + i / N / side;
      if (column >= levels.width(level) || line >= lines) continue;
      pyramid.store(
          pyramid.line_start(level, line) + int64_t{column} * channels + tile.z * N + i % N,
          kept[i]);
    }
    __syncthreads();
  };

  Reader source = pyramid.reader(from);
  source.data += pyramid.line_start(from, int64_t{2 * kTile} * tile.y) +
                 int64_t{2 * kTile} * tile.x * channels + tile.z * N;
  const int64_t pitch = int64_t{levels.width(from)} * channels;
  make_level(from + 1, kTile, odd_levels, [&](int y, int x, int channel) {
    const int64_t at = 2 * y * pitch + (2 * x * channels + channel);
    return mean_of_four(source[at], source[at + channels], source[at + pitch],
                        source[at + pitch + channels]);
  });

  BACKLIT_UNROLL
  for (int step = 1; step < kLevelsPerLaunch; ++step) {
    if (from + 1 + step > to) return;
    const int side = kTile >> step;
    const Real* below = step % 2 == 1 ? odd_levels : even_levels;
    make_level(from + 1 + step, side, step % 2 == 1 ? even_levels : odd_levels,
               [&](int y, int x, int channel) {
                 const Real* at = below + (4 * y * side + 2 * x) * N + channel;
                 return mean_of_four(at[0], at[N], at[2 * side * N], at[2 * side * N + N]);
               });
  }
}

constexpr int kStripBits = 3;
constexpr int kStrip = 1 << kStripBits;

/// A thread takes one number in each of eight lines, which share their ancestors from the third on.
template <class Real>
__global__ void __launch_bounds__(kThreads)
    fold_strips(const GradientPyramid<Real> pyramid, const TileGrid grid, const Divisor channels,
                int from, int to) {
  const Vec3<int> tile = grid.tile();
  const int number = tile.x * kThreads + static_cast<int>(threadIdx.x);
  int x = number;
  const int channel = channels.split(x);
  if (x >= pyramid.levels.width(from)) return;
  const int64_t first_line = int64_t{tile.y} * kStrip;
  const auto lines = static_cast<int>(
      min<int64_t>(kStrip, pyramid.levels.planes * pyramid.levels.height(from) - first_line));
  const auto at = [&](int shift, int line) {
    return pyramid.line(from + shift, (first_line + line) >> shift) +
           ((x >> shift) * pyramid.channels + channel);
  };

  Real sums[kStrip];
  BACKLIT_UNROLL
  for (int line = 0; line < kStrip; ++line) sums[line] = line < lines ? *at(0, line) : 0;
  Real shared = 0;
  for (int shift = to - from; shift >= kStripBits; --shift) shared = shared / 4 + *at(shift, 0);

  BACKLIT_UNROLL
  for (int line = 0; line < kStrip; ++line) {
    Real above = shared;
    BACKLIT_UNROLL
    for (int shift = kStripBits - 1; shift > 0; --shift) {
      above = above / 4 + (line < lines && from + shift <= to ? *at(shift, line) : 0);
    }
    sums[line] += above / 4;
  }
  BACKLIT_UNROLL
  for (int line = 0; line < kStrip; ++line) {
    if (line < lines) *at(0, line) = sums[line];
  }
}

}  // namespace

template <class Reader>
void halve_levels(Cuda& cuda, const Pyramid<Reader>& pyramid, int from, int to) {
  with_group_width<typename Reader::Real>(pyramid.channels, [&]<int N>() {
    const MipLevels& levels = pyramid.levels;
    for (int level = from; level < to; level += kLevelsPerLaunch) {
      const auto lines = static_cast<int>(levels.planes * levels.height(level + 1));
      const TileGrid grid({pyramid.channels / N, lines, levels.width(level + 1)}, kTile, kTile);
      launch(cuda, halve_tiles<Reader, N>, {grid.blocks, kThreads}, pyramid, grid, level, to);
    }
  });
}

template <class Real>
void halve_levels_backward(Cuda& cuda, const GradientPyramid<Real>& pyramid, int from, int to) {
  const MipLevels& levels = pyramid.levels;
  const auto lines = static_cast<int>(levels.planes * levels.height(from));
  const TileGrid grid({1, lines, levels.width(from) * pyramid.channels}, kThreads, kStrip);
  launch(cuda, fold_strips<Real>, {grid.blocks, kThreads}, pyramid, grid, Divisor(pyramid.channels),
         from, to);
}

template <class Pass>
void run_level_pass(Cuda& cuda, int64_t count, const Pass& pass) {
  for_each(cuda, count, pass);
}

template void halve_levels(Cuda&, const Pyramid<FullReader<float>>&, int, int);
template void halve_levels(Cuda&, const Pyramid<FullReader<double>>&, int, int);
template void halve_levels(Cuda&, const Pyramid<HalfReader>&, int, int);
template void halve_levels_backward(Cuda&, const GradientPyramid<float>&, int, int);
template void halve_levels_backward(Cuda&, const GradientPyramid<double>&, int, int);
template void run_level_pass(Cuda&, int64_t, const ShrinkLevel<FullReader<float>>&);
template void run_level_pass(Cuda&, int64_t, const ShrinkLevel<FullReader<double>>&);
template void run_level_pass(Cuda&, int64_t, const ShrinkLevel<HalfReader>&);
template void run_level_pass(Cuda&, int64_t, const ShrinkLevelBackward<float>&);
template void run_level_pass(Cuda&, int64_t, const ShrinkLevelBackward<double>&);

}  // namespace backlit::mesh
