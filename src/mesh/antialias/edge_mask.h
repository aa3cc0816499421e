// A bit mask of the pairs of neighbouring pixels that an edge runs between: four bits per pixel,
// one for each neighbour. Edges are lines, so few pixels have a bit set. These are the edge pixels,
// and later passes visit only them.
#pragma once

#include "mesh/pixels.h"

namespace backlit::mesh {

/// From a pixel to one of its four neighbours: +x, -x, +y or -y.
struct Direction {
  int index;

  static BACKLIT_HD Direction right() { return {0}; }
  static BACKLIT_HD Direction up() { return {2}; }

  [[nodiscard]] BACKLIT_HD bool vertical() const { return index >= 2; }
  [[nodiscard]] BACKLIT_HD int sign() const { return index % 2 == 0 ? 1 : -1; }
  [[nodiscard]] BACKLIT_HD Direction reversed() const { return {index ^ 1}; }
  [[nodiscard]] BACKLIT_HD Direction positive() const { return {index & 2}; }

  [[nodiscard]] BACKLIT_HD Pixel from(const Pixel& pixel, const Extent& extent) const {
    const int x = pixel.x + (vertical() ? 0 : sign());
    const int y = pixel.y + (vertical() ? sign() : 0);
    return {pixel.index + (vertical() ? sign() * extent.width : sign()), pixel.image, x, y,
            x >= 0 && x < extent.width && y >= 0 && y < extent.height};
  }

  /// The neighbour's index less the pixel's. Past the image's border, the pixel stands in for it.
  [[nodiscard]] BACKLIT_HD int offset(const Pixel& pixel, const Extent& extent) const {
    const bool inside = vertical() ? in_range(pixel.y + sign(), extent.height)
                                   : in_range(pixel.x + sign(), extent.width);
    return inside ? sign() * (vertical() ? extent.width : 1) : 0;
  }

  /// From (X, Y) to (r, q).
  template <class Real>
  [[nodiscard]] BACKLIT_HD Vec2<Real> align(const Vec2<Real>& p) const {
    return vertical() ? Vec2<Real>{sign() * p.y, p.x} : Vec2<Real>{sign() * p.x, p.y};
  }

  template <class Real>
  [[nodiscard]] BACKLIT_HD Vec2<Real> align_backward(const Vec2<Real>& g) const {
    return vertical() ? Vec2<Real>{g.y, sign() * g.x} : Vec2<Real>{sign() * g.x, g.y};
  }
};

/// A body that is called once for each bit that a pixel has set.
template <class Body>
concept TakesPairs = Body::kTakesPairs;

/// The layout of the mask.
struct EdgeMask {
  static constexpr int kPixelsPerWord = 8;

  static BACKLIT_HD int words_per_row(const Extent& extent) {
    return divide_up(extent.width, kPixelsPerWord);
  }

  static BACKLIT_HD int64_t word_count(const Extent& extent) {
    return int64_t{extent.images} * extent.height * words_per_row(extent);
  }

  static BACKLIT_HD int64_t word_of(const Extent& extent, const Pixel& pixel) {
    const int64_t row = int64_t{pixel.image} * extent.height + pixel.y;
    return row * words_per_row(extent) + pixel.x / kPixelsPerWord;
  }

  static BACKLIT_HD void set(uint32_t* words, const Extent& extent, const Pixel& pixel,
                             Direction direction) {
    atomic_or(words + word_of(extent, pixel),
              1U << (4 * (pixel.x % kPixelsPerWord) + direction.index));
  }

  static BACKLIT_HD void set_pair(uint32_t* words, const Extent& extent, const Pixel& pixel,
                                  Direction direction) {
    set(words, extent, pixel, direction);
    set(words, extent, direction.from(pixel, extent), direction.reversed());
  }

  static BACKLIT_HD bool has(const uint32_t* words, const Extent& extent, const Pixel& pixel,
                             Direction direction) {
    const uint32_t word = words[word_of(extent, pixel)];
    return (directions(word, pixel.x % kPixelsPerWord) >> direction.index & 1) != 0;
  }

  /// How many edges run between a pixel and its neighbours.
  static BACKLIT_HD int count(const uint32_t* words, const Extent& extent, const Pixel& pixel) {
    return count_bits(directions(words[word_of(extent, pixel)], pixel.x % kPixelsPerWord));
  }

  /// A bit for each direction in which a word's pixel has an edge.
  static BACKLIT_HD uint32_t directions(uint32_t word, int place) {
    return word >> (4 * place) & 15;
  }

  /// A bit for each call of a `Body` that a word asks for.
  template <class Body>
  static BACKLIT_HD uint32_t items(uint32_t word) {
    if (TakesPairs<Body>) return word;
    word |= word >> 2;
    return (word | word >> 1) & 0x11111111;
  }

  /// Makes the call for one of those bits.
  template <class Body>
  static BACKLIT_BODY void visit(const Body& body, const Extent& extent, int64_t index,
                                 uint32_t word, int bit) {
    body(pixel(extent, index, bit / 4),
         TakesPairs<Body> ? 1U << bit % 4 : directions(word, bit / 4));
  }

  static BACKLIT_HD Pixel pixel(const Extent& extent, int64_t word, int place) {
    // `checked_extent` keeps the number of rows within 32 bits.
    const auto row = static_cast<int>(word / words_per_row(extent));
    const auto column = static_cast<int>(word - int64_t{row} * words_per_row(extent));
    return extent.pixel(row / extent.height, column * kPixelsPerWord + place, row % extent.height);
  }
};

/// Calls `body(pixel, directions)` for each edge pixel. A body has `kRegisters`, as in pixels.h.
template <class Body>
void for_each_edge_pixel(Cpu& cpu, const Extent& extent, const uint32_t* edge_mask,
                         const Body& body);
template <class Body>
void for_each_edge_pixel(Cuda& cuda, const Extent& extent, const uint32_t* edge_mask,
                         const Body& body);

}  // namespace backlit::mesh
