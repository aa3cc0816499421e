// Gradients at creases: the edges within a surface across which its shading jumps.
//
// When a crease moves, each pair of pixels that it runs between gains the difference of their
// colours, times the crease's velocity along the pair's own axis (Pidhorskyi et al. 2024,
// "Rasterized Edge Gradients"). That needs neither the crease's direction nor that it be the only
// one between the two, so it holds for facets of any size. The picture itself is not changed.
//
// The difference includes the colour's smooth slope from one centre to the other, which the
// barycentrics' gradient has counted already. So a second term takes that out again, half at each
// pixel. An edge with no jump after all, such as a well hidden seam, then adds nothing.
#pragma once

#include "mesh/antialias/search.h"
#include "mesh/rasterize/barycentrics.h"

namespace backlit::mesh {

/// Records the first crease between each two pixels that show the same surface.
template <class Real>
struct FindCreases {
  static constexpr int kRegisters = 64;

  Boundaries<Real> boundaries;
  Topology topology;
  const Real* corner_values;  ///< [T, 3, K]: an edge is a crease if they differ across it.
  int64_t channels;

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes lanes) const {
    for_each_change_of_triangle(boundaries.picture, pixel, lanes, *this);
  }

  BACKLIT_HD void examine(const Pixel& pixel, Direction direction, int triangle, int other) const {
    const auto& [picture, table] = boundaries;
    if (other < 0 || EdgeMask::has(table.parted, picture.extent, pixel, direction)) return;
    SurfaceWalker<Real> walker({picture, pixel, direction}, topology.links);
    if (!walker.start(triangle)) return;

    // Snapping can move the crossing of a shallow edge far along the line.
    walker.face(1);
    while (walker.triangle() != other &&
           (walker.exit() < 1 + kIntersectionMargin || walker.next_triangle() == other)) {
      const Edge edge = walker.edge();
      if (!walker.advance()) return;
      if (!is_crease(edge, walker.triangle())) continue;
      table.key(pixel, direction) = BoundaryKey::edge(topology.own_ends(edge));
      return EdgeMask::set(table.creases, picture.extent, pixel, direction);
    }
  }

  [[nodiscard]] BACKLIT_HD bool is_crease(const Edge& edge, int across) const {
    const auto values_at = [&](int triangle, int vertex) {
      const int corner = corner_of(topology.triangles[triangle], vertex);
      return corner_values + (int64_t{3} * triangle + corner) * channels;
    };
    for (int end = 0; end < 2; ++end) {
      const Real* here = values_at(edge.triangle, edge.ends[end]);
      const Real* there = values_at(across, edge.ends[end]);
      for (int64_t c = 0; c < channels; ++c) {
        if (here[c] != there[c]) return true;
      }
    }
    return false;
  }
};

/// The first term. It calls `gain(index, amount)` with what each of a pixel's numbers in the image
/// gains when the crease moves on by one pixel.
template <class R>
struct ColorJump {
  using Real = R;

  int64_t channels;
  const Real* colors;

  template <class Gain>
  BACKLIT_HD void operator()(const Picture<Real>& /*picture*/, const PixelPair<Real>& pair,
                             Direction /*direction*/, const Pixel& pixel, const Gain& gain) const {
    for (int64_t c = 0; c < channels; ++c) {
      gain(pixel.index * channels + c,
           colors[pair.first.index * channels + c] - colors[pair.second.index * channels + c]);
    }
  }
};

/// The second term: the same for the point at which the pixel is shaded.
template <class R>
struct BarycentricSlope {
  using Real = R;

  PixelGrid<Real> grid;

  template <class Gain>
  BACKLIT_HD void operator()(const Picture<Real>& picture, const PixelPair<Real>& /*pair*/,
                             Direction direction, const Pixel& pixel, const Gain& gain) const {
    const Corners<int> vertices = picture.geometry.triangles[picture.raster.triangle(pixel.index)];
    if (!picture.geometry.vertices.has(vertices)) return;
    const TriangleAtPixel<Real> seen(picture.geometry.corners(pixel.image, vertices), grid, pixel);
    const Vec4<Real> slopes = seen.surface().derivatives;
    gain(2 * pixel.index, direction.vertical() ? slopes.y : slopes.x);
    gain(2 * pixel.index + 1, direction.vertical() ? slopes.w : slopes.z);
  }
};

/// Runs on each pair with a crease, and carries one of the terms to the crease's two vertices.
template <class Term>
struct CreaseBackward {
  static constexpr int kRegisters = 72;
  static constexpr bool kTakesPairs = true;
  using Real = typename Term::Real;

  Boundaries<Real> boundaries;
  Term term;
  const Real* grad_image;
  Accumulator<Real> grad_positions;

  void use_private_sums() { grad_positions = grad_positions.for_this_thread(); }

  BACKLIT_HD void operator()(const Pixel& pixel, uint32_t one_direction) const {
    const auto& [picture, table] = boundaries;
    const Direction direction{lowest_bit(one_direction)};
    const PixelPair<Real> pair{pixel, direction.from(pixel, picture.extent)};
    if (!pair.first.inside || !pair.second.inside) return;
    Real grad = 0;
    const auto gain = [&](int64_t index, Real amount) { grad += grad_image[index] * amount / 2; };
    term(boundaries.picture, pair, direction, pair.first, gain);
    term(boundaries.picture, pair, direction, pair.second, gain);
    if (grad == 0) return;
    PairBoundary<Real>(picture, pixel, direction, table.key(pixel, direction))
        .crossing_backward(grad, grad_positions);
  }
};

}  // namespace backlit::mesh
