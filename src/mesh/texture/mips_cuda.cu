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
/// tall image. A warp takes a line and its lanes single numbers, which coalesces for any N.
template <class Reader, int N>
__global__ void __launch_bounds__(kThreads)
    halve_tiles(const MipChain<Reader> chain, const TileGrid grid, int from, int to) {
  using Real = typename Reader::Real;
  constexpr int kWarps = kThreads / warp::kSize;
  __shared__ Real tiles[2][kTile][kTile * N];
  const Vec3<int> tile = grid.tile();
  const int channels = chain.channels;
  const int first_y = static_cast<int>(threadIdx.x) / warp::kSize;
  int columns = min(kTile, chain.levels.width(from + 1) - tile.x * kTile);
  auto lines = static_cast<int>(
      min<int64_t>(kTile, chain.levels.planes * chain.levels.height(from + 1) - tile.y * kTile));
  const auto corner = [&](int level, int side) {
    return chain.line_start(level, int64_t{tile.y} * side) +
           (tile.x * side * channels + tile.z * N);
  };

  // The first level comes from memory, with all of a thread's loads in flight together.
  const int pitch = chain.levels.width(from) * channels;
  BACKLIT_UNROLL
  for (int row = 0; row < kTile / kWarps; ++row) {
    const int y = min(first_y + row * kWarps, lines - 1);
    Reader source = chain.reader(from);
    source.data += corner(from, 2 * kTile) + int64_t{2 * y} * pitch;
    BACKLIT_UNROLL
    for (int part = 0; part < N; ++part) {
      const int i = part * warp::kSize + warp::lane();
      const int at = 2 * min(i / N, columns - 1) * channels + i % N;
      tiles[0][first_y + row * kWarps][i] = mean_of_four(
          source[at], source[at + channels], source[at + pitch], source[at + pitch + channels]);
    }
  }

  for (int step = 0; step < kLevelsPerLaunch && from + step < to;
       ++step, columns /= 2, lines /= 2) {
    const int level = from + step + 1;
    const auto& below = tiles[(step + 1) % 2];
    const int64_t start = corner(level, kTile >> step);
    for (int y = first_y; y < lines; y += kWarps) {
      const int64_t line = start + int64_t{y} * (pitch >> (step + 1));
      for (int i = warp::lane(); i < columns * N; i += warp::kSize) {
        Real& mean = tiles[step % 2][y][i];
        const int at = 2 * i - i % N;
        if (step > 0) {
          mean = mean_of_four(below[2 * y][at], below[2 * y][at + N], below[2 * y + 1][at],
                              below[2 * y + 1][at + N]);
        }
        chain.store(line + (i / N * channels + i % N), mean);
      }
    }
    __syncthreads();
  }
}

constexpr int kStripBits = 3;
constexpr int kStrip = 1 << kStripBits;

/// The gradients of a run of levels, counted from its first.
template <class Real>
struct FoldedLevels {
  Real* starts[MipLevels::kMaxLevels];
  int pitch;  ///< The numbers in a line of the first level.
  int lines;
  int last;
  int channels;
};

/// A thread takes one number in each of eight lines, which share their ancestors from the third on.
template <class Real>
__global__ void __launch_bounds__(kThreads)
    fold_strips(const FoldedLevels<Real> levels, const TileGrid grid, const Divisor channels) {
  const Vec3<int> tile = grid.tile();
  int x = tile.x * kThreads + static_cast<int>(threadIdx.x);
  if (x >= levels.pitch) return;
  const int channel = channels.split(x);
  const int first_line = tile.y * kStrip;
  const int lines = min(kStrip, levels.lines - first_line);
  const auto first_at = [&](int level) {
    return levels.starts[level] + int64_t{first_line >> level} * (levels.pitch >> level) +
           ((x >> level) * levels.channels + channel);
  };

  Real* const target = first_at(0);
  Real sums[kStrip];
  BACKLIT_UNROLL
  for (int line = 0; line < kStrip; ++line)
    sums[line] = line < lines ? target[line * levels.pitch] : 0;

  // From the coarsest level down, each passes a quarter of its total to each texel under it.
  Real above[kStrip / 2] = {};
  for (int level = levels.last; level >= kStripBits; --level)
    above[0] = Real(0.25) * (above[0] + *first_at(level));
  BACKLIT_UNROLL
  for (int level = kStripBits - 1; level > 0; --level) {
    const Real* source = first_at(level);
    BACKLIT_UNROLL
    for (int line = (kStrip >> level) - 1; line >= 0; --line) {
      const bool exists = level <= levels.last && line << level < lines;
      above[line] =
          Real(0.25) * (above[line / 2] + (exists ? source[line * (levels.pitch >> level)] : 0));
    }
  }
  BACKLIT_UNROLL
  for (int line = 0; line < kStrip; ++line) {
    if (line < lines) target[line * levels.pitch] = sums[line] + above[line / 2];
  }
}

}  // namespace

template <class Reader>
void halve_levels(Cuda& cuda, const MipChain<Reader>& chain, int from, int to) {
  with_group_width<typename Reader::Real>(chain.channels, [&]<int N>() {
    const MipLevels& levels = chain.levels;
    for (int level = from; level < to; level += kLevelsPerLaunch) {
      const auto lines = static_cast<int>(levels.planes * levels.height(level + 1));
      const TileGrid grid({chain.channels / N, lines, levels.width(level + 1)}, kTile, kTile);
      launch(cuda, halve_tiles<Reader, N>, {grid.blocks, kThreads}, chain, grid, level, to);
    }
  });
}

template <class Real>
void halve_levels_backward(Cuda& cuda, const MipChainGradient<Real>& chain, int from, int to) {
  FoldedLevels<Real> levels{
      .pitch = chain.levels.width(from) * chain.channels,
      .lines = static_cast<int>(chain.levels.planes * chain.levels.height(from)),
      .last = to - from,
      .channels = chain.channels};
  for (int level = from; level <= to; ++level) levels.starts[level - from] = chain.line(level, 0);
  const TileGrid grid({1, levels.lines, levels.pitch}, kThreads, kStrip);
  launch(cuda, fold_strips<Real>, {grid.blocks, kThreads}, levels, grid, Divisor(chain.channels));
}

template <class Pass>
void run_level_pass(Cuda& cuda, int64_t count, const Pass& pass) {
  for_each(cuda, count, pass);
}

template void halve_levels(Cuda&, const MipChain<FullReader<float>>&, int, int);
template void halve_levels(Cuda&, const MipChain<FullReader<double>>&, int, int);
template void halve_levels(Cuda&, const MipChain<HalfReader>&, int, int);
template void halve_levels_backward(Cuda&, const MipChainGradient<float>&, int, int);
template void halve_levels_backward(Cuda&, const MipChainGradient<double>&, int, int);
template void run_level_pass(Cuda&, int64_t, const ShrinkLevel<FullReader<float>>&);
template void run_level_pass(Cuda&, int64_t, const ShrinkLevel<FullReader<double>>&);
template void run_level_pass(Cuda&, int64_t, const ShrinkLevel<HalfReader>&);
template void run_level_pass(Cuda&, int64_t, const ShrinkLevelBackward<float>&);
template void run_level_pass(Cuda&, int64_t, const ShrinkLevelBackward<double>&);

}  // namespace backlit::mesh
