// The work of `antialias`, for either back end.
//
// One pass over the image marks the pairs of pixels that a silhouette edge runs between: four bits
// per pixel, one for each neighbour. Blending and its adjoint then copy the image and visit only
// the marked pixels. Each of those gathers its own corrections, so colours need no atomics.
#pragma once

#include "mesh/antialias/crossing.h"
#include "mesh/geometry.h"
#include "mesh/raster.h"

namespace backlit::mesh {

/// The layout of the marks.
struct Marks {
  static constexpr int kPixelsPerWord = 8;

  static BACKLIT_HD int words_per_row(const Extent& extent) {
    return divide_up(extent.width, kPixelsPerWord);
  }

  static BACKLIT_HD int64_t word_count(const Extent& extent) {
    return int64_t{extent.images} * extent.height * words_per_row(extent);
  }

  static BACKLIT_HD void set(uint32_t* words, const Extent& extent, const Pixel& pixel,
                             Direction direction) {
    const int64_t row = int64_t{pixel.image} * extent.height + pixel.y;
    atomic_or(words + row * words_per_row(extent) + pixel.x / kPixelsPerWord,
              1U << (4 * (pixel.x % kPixelsPerWord) + direction.index));
  }

  /// A bit for each direction in which a word's pixel is marked.
  static BACKLIT_HD uint32_t directions(uint32_t word, int place) {
    return word >> (4 * place) & 15;
  }

  static BACKLIT_HD Pixel pixel(const Extent& extent, int64_t word, int place) {
    // `checked_extent` keeps the number of rows within 32 bits.
    const auto row = static_cast<int>(word / words_per_row(extent));
    const auto column = static_cast<int>(word - int64_t{row} * words_per_row(extent));
    return extent.pixel(row / extent.height, column * kPixelsPerWord + place, row % extent.height);
  }
};

/// Calls `body(pixel, directions)` for each marked pixel.
template <class Body>
void for_each_marked(Cpu& cpu, const Extent& extent, const uint32_t* marks, const Body& body);
template <class Body>
void for_each_marked(Cuda& cuda, const Extent& extent, const uint32_t* marks, const Body& body);

/// A mesh and its picture.
template <class Real>
struct Picture {
  Geometry<Real> geometry;
  RasterReader<Real> raster;
  Extent extent;

  /// Of two pixels, the front one is covered and not deeper. A tie goes to the later pixel.
  [[nodiscard]] BACKLIT_HD bool is_front(const Pixel& pixel, int triangle, const Pixel& neighbour,
                                         int neighbours_triangle) const {
    if (triangle < 0 || neighbours_triangle < 0) return triangle >= 0;
    const Real depth = raster.depth(pixel.index);
    const Real other = raster.depth(neighbour.index);
    return pixel.index < neighbour.index ? depth < other : !(other < depth);
  }

  /// A marked pair.
  struct Pair {
    Pixel front;
    Pixel back;
    Direction direction;  ///< From front to back.
    Corners<int> vertices;
    Crossing<Real> crossing;

    [[nodiscard]] BACKLIT_HD int64_t receiver() const {
      return crossing.share() > 0 ? back.index : front.index;
    }
  };

  /// Calls `body(pair)` for each pair that a pixel is marked for.
  template <class Body>
  BACKLIT_HD void for_each_pair(const Pixel& pixel, uint32_t directions, const Body& body) const {
    for (; pixel.inside && directions != 0; directions &= directions - 1) {
      const Direction direction{lowest_bit(directions)};
      Pair pair{pixel, direction.from(pixel, extent), direction};
      if (!pair.back.inside) continue;
      int triangle = raster.triangle(pixel.index);
      const int other = raster.triangle(pair.back.index);
      if (!is_front(pixel, triangle, pair.back, other)) {
        pair = {pair.back, pixel, direction.reversed()};
        triangle = other;
      }
      pair.vertices = geometry.triangles[triangle];
      if (!geometry.vertices.has(pair.vertices)) continue;
      const Projection<Real> project(extent, pair.front);
      pair.crossing = Crossing<Real>::find(project(geometry.corners(pixel.image, pair.vertices)),
                                           pair.direction);
      if (pair.crossing.edge >= 0) body(pair);
    }
  }
};

/// Each pixel looks at its own triangle, once for all four neighbours.
template <class Real>
struct FindSilhouettes {
  static constexpr int kRegisters = 40;

  Picture<Real> picture;
  const int32_t* topology;
  uint32_t* marks;

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes /*lanes*/) const {
    const auto& [geometry, raster, extent] = picture;
    const int triangle = pixel.inside ? raster.triangle(pixel.index) : -1;
    if (!in_range(triangle, geometry.triangles.count)) return;

    const Corners<int> vertices = geometry.triangles[triangle];
    const Corners<int> wings = load_row<3>(topology, triangle);
    if (!geometry.vertices.has(vertices)) return;
    const Corners<Vec4<Real>> corners = geometry.corners(pixel.image, vertices);
    const Projection<Real> project(extent, pixel);
    const uint32_t silhouettes = silhouette_edges(pixel.image, corners, wings, project);
    if (silhouettes == 0) return;

    for (int d = 0; d < 4; ++d) {
      const Direction direction{d};
      const Pixel neighbour = direction.from(pixel, extent);
      const int other = neighbour.inside ? raster.triangle(neighbour.index) : triangle;
      if (other == triangle || !picture.is_front(pixel, triangle, neighbour, other)) continue;
      const int edge = Crossing<Real>::find(project(corners), direction).edge;
      if (edge < 0 || (silhouettes >> edge & 1) == 0) continue;
      Marks::set(marks, extent, pixel, direction);
      Marks::set(marks, extent, neighbour, direction.reversed());
    }
  }

  /// A bit for each edge that has no triangle across it, or one that folds back on this one's side.
  [[nodiscard]] BACKLIT_HD uint32_t silhouette_edges(int image, const Corners<Vec4<Real>>& corners,
                                                     const Corners<int>& wings,
                                                     const Projection<Real>& project) const {
    const Corners<Vec2<Real>> p{project.roughly(corners.x), project.roughly(corners.y),
                                project.roughly(corners.z)};
    const bool positive = cross(p.y - p.x, p.z - p.x) > 0;
    uint32_t bits = 0;
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) {
      const bool exists = in_range(wings[k], picture.geometry.vertices.count);
      const Vec2<Real> wing =
          project.roughly(exists ? picture.geometry.position(image, wings[k]) : corners[k]);
      const Vec2<Real> from = p[(k + 1) % 3];
      const Real side = cross(p[(k + 2) % 3] - from, wing - from);
      if (!exists || !(positive ? side < 0 : side > 0)) bits |= 1U << k;
    }
    return bits;
  }
};

/// Adds `term(c)` to each channel. Several terms are formed before any is stored, or each of their
/// loads would have to wait for the store before it.
template <class Real, class Term>
BACKLIT_HD void add_to_channels(Real* values, int64_t channels, const Term& term) {
  for (int64_t first = 0; first < channels; first += 4) {
    Vec4<Real> sums{};
    BACKLIT_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (first + i < channels) sums[i] = values[first + i] + term(first + i);
    }
    BACKLIT_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (first + i < channels) values[first + i] = sums[i];
    }
  }
}

/// `blended` starts as a copy of `colors`.
template <class Real>
struct Blend {
  Picture<Real> picture;
  int64_t channels;
  const Real* colors;
  Real* blended;

  BACKLIT_HD void operator()(const Pixel& pixel, uint32_t directions) const {
    picture.for_each_pair(pixel, directions, [&](const auto& pair) {
      if (pair.receiver() != pixel.index) return;
      const Real* front = colors + pair.front.index * channels;
      const Real* back = colors + pair.back.index * channels;
      add_to_channels(blended + pixel.index * channels, channels,
                      [&](int64_t c) { return pair.crossing.share() * (front[c] - back[c]); });
    });
  }
};

/// `grad_colors` starts as a copy of `grad_blended`.
template <class Real>
struct BlendBackward {
  Picture<Real> picture;
  int64_t channels;
  const Real* colors;
  const Real* grad_blended;
  Real* grad_colors;
  Real position_gradient_scale;
  bool damped;
  Accumulator<Real> grad_positions;

  void use_private_sums() { grad_positions = grad_positions.for_this_thread(); }

  BACKLIT_HD void operator()(const Pixel& pixel, uint32_t directions) const {
    picture.for_each_pair(pixel, directions, [&](const auto& pair) {
      const bool front = pair.front.index == pixel.index;
      const Real* grad = grad_blended + pair.receiver() * channels;
      if (front && grad_positions) move_edge(pair, grad);

      // A deterministic sum visits every pixel twice.
      if (grad_colors == nullptr || grad_positions.measuring()) return;
      const Real share = front ? pair.crossing.share() : -pair.crossing.share();
      add_to_channels(grad_colors + pixel.index * channels, channels,
                      [&](int64_t c) { return share * grad[c]; });
    });
  }

  BACKLIT_HD void move_edge(const typename Picture<Real>::Pair& pair, const Real* grad) const {
    const Crossing<Real>& crossing = pair.crossing;
    if (!(crossing.distance > 0 && crossing.distance < 1)) return;
    if (damped && crossing.share() == 0 && pair.direction.sign() > 0) return;

    Real grad_share = 0;
    for (int64_t c = 0; c < channels; ++c) {
      grad_share += grad[c] * (colors[pair.front.index * channels + c] -
                               colors[pair.back.index * channels + c]);
    }
    if (grad_share == 0) return;

    const auto grad_ends =
        crossing.share_backward(position_gradient_scale * grad_share, damped ? Real(1e-3) : 0);
    const Projection<Real> project(picture.extent, pair.front);
    BACKLIT_UNROLL
    for (int end = 0; end < 2; ++end) {
      const int vertex = pair.vertices[(crossing.edge + 1 + end) % 3];
      grad_positions.add_row(picture.geometry.vertices.row(pair.front.image, vertex),
                             project.backward(picture.geometry.position(pair.front.image, vertex),
                                              pair.direction.align_backward(grad_ends[end])));
    }
  }
};

}  // namespace backlit::mesh
