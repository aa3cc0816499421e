// Work that is done pixel by pixel is written once, as a body, and run by either back end's
// `for_each_pixel`:
//
//     template <class Lanes>
//     BACKLIT_BODY void operator()(const Pixel& pixel, Lanes lanes) const;
//
// `lanes` are the pixels that run together: a warp's tile on CUDA, the one pixel on the CPU. All of
// them must reach each call of `lanes.any` or `lanes.peers`, so those that hang over the image's
// border run too, with `inside` false. A body's `kRegisters` is how many a CUDA thread may use;
// about the fewest with which its usual path does not spill.
//
// On CUDA, a body may name a `Usual` twin with the same members, which has fewer cases to tell
// apart and takes its place if it `is_usual()`. One with `kRunsBackwards` starts at the last pixel,
// which the pass before it has left in the cache.
#pragma once

#include "core/accumulator.h"
#include "core/backend.h"
#include "core/vec.h"

#if defined(__CUDACC__)
#define BACKLIT_BODY BACKLIT_DEVICE
#else
#define BACKLIT_BODY BACKLIT_HD
#endif

namespace backlit::mesh {

/// Whether 0 <= index < count.
BACKLIT_HD bool in_range(int index, int count) {
  return static_cast<uint32_t>(index) < static_cast<uint32_t>(count);
}

struct Pixel {
  int64_t index;  ///< In an [N, H, W] array.
  int image;
  int x;
  int y;
  bool inside;
};

/// The size of a batch of images.
struct Extent {
  int images;
  int height;
  int width;

  [[nodiscard]] BACKLIT_HD int64_t count() const { return int64_t{images} * height * width; }

  [[nodiscard]] BACKLIT_HD Pixel pixel(int image, int x, int y) const {
    // `checked_extent` keeps the number of rows within 32 bits.
    const uint32_t row = static_cast<uint32_t>(image) * height + y;
    return {static_cast<int64_t>(uint64_t{row} * static_cast<uint32_t>(width)) + x, image, x, y,
            x < width && y < height};
  }
};

template <class Body>
void for_each_pixel(Cpu& cpu, const Extent& extent, const Body& body);

template <class Body>
void for_each_pixel(Cuda& cuda, const Extent& extent, const Body& body);

/// Channels are handled in groups of the greatest width up to four that divides their number. Each
/// group is then an aligned row, which one instruction moves. Double precision, which is for checks
/// and not for speed, takes them singly.
template <class Real>
BACKLIT_HD int group_width(int channels) {
  if (sizeof(Real) > 4) return 1;
  return channels % 4 == 0 ? 4 : channels % 3 == 0 ? 3 : channels % 2 == 0 ? 2 : 1;
}

/// Calls `body.template operator()<Width>()` with the width of the groups.
template <class Real, class Body>
void with_group_width(int channels, const Body& body) {
  if constexpr (sizeof(Real) == 4) {
    const int width = group_width<Real>(channels);
    if (width == 4) return body.template operator()<4>();
    if (width == 3) return body.template operator()<3>();
    if (width == 2) return body.template operator()<2>();
  }
  body.template operator()<1>();
}

/// A power of two that brings a positive `magnitude` near one.
template <class Real>
BACKLIT_HD Real normalising_scale(Real magnitude) {
  using Bits = BitsOf<Real>;
  const auto exponent_mask = bit_cast<Bits>(std::numeric_limits<Real>::infinity());
  const Bits exponent = bit_cast<Bits>(max(magnitude, std::numeric_limits<Real>::min()));
  return bit_cast<Real>(~exponent & exponent_mask);
}

/// One value for each vertex of a triangle.
template <class T>
using Corners = Vec3<T>;

/// Sums the terms of the active lanes that share a triangle, and hands in the totals.
template <class Real, int N, class Lanes>
BACKLIT_BODY void add_to_corners(const Accumulator<Real>& accumulator, Lanes lanes, int triangle,
                                 bool active, const Corners<int64_t>& rows,
                                 const Corners<Vec<Real, N>>& terms) {
  const auto peers = lanes.peers(triangle, active);
  const Corners<Vec<Real, N>> totals = peers.sum(terms);
  if (!peers.leads()) return;
  const Accumulator<Real> sums = accumulator.for_block(lanes.block());
  BACKLIT_UNROLL
  for (int k = 0; k < 3; ++k) sums.add_row(rows[k], totals[k]);
}

}  // namespace backlit::mesh
