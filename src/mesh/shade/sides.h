// Which side of the surface each pixel shows, so that it can be lit from there.
//
// A smooth normal cannot tell, since near an outline it points away from the camera. The triangle's
// winding can, but for the odd pixel where snapping lets a hidden triangle peep over the outline.
// So a pixel takes the side of the majority of the 3 x 3 round it whose normals are like its own.
#pragma once

#include "mesh/antialias/blend.h"

namespace backlit::mesh {

/// 1 where a triangle runs anticlockwise in an upright picture, -1 where it does not, 0 where none
/// is.
template <class Real>
struct FindWindings {
  static constexpr int kRegisters = 32;

  Picture<Real> picture;
  int8_t* windings;

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes /*lanes*/) const {
    if (pixel.inside) windings[pixel.index] = winding(pixel);
  }

  [[nodiscard]] BACKLIT_HD int8_t winding(const Pixel& pixel) const {
    const Corners<int> vertices = picture.geometry.triangles[picture.raster.triangle(pixel.index)];
    if (!picture.geometry.vertices.has(vertices)) return 0;
    const auto [a, b, c] = picture.geometry.corners(pixel.image, vertices);
    // Differences keep a small triangle's determinant from cancelling, and the scale from
    // underflowing.
    const Real scale = normalising_scale(max(max(abs(a.w), abs(b.w)), abs(c.w)));
    const auto flat = [&](const Vec4<Real>& p) { return scale * Vec3<Real>{p.x, p.y, p.w}; };
    return dot(flat(a), cross(flat(b - a), flat(c - a))) > 0 ? -1 : 1;
  }
};

template <class Real>
struct VoteOnSides {
  static constexpr int kRegisters = 32;

  /// Normals that are more than about 25° apart are taken to be those of different surfaces.
  static constexpr Real kLeastCosine = 0.9;

  Extent extent;
  const int8_t* windings;
  const Real* normals;
  Real* sides;

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes /*lanes*/) const {
    if (!pixel.inside) return;
    const bool contested = windings[pixel.index] != 0 && has_dissent(pixel);
    sides[pixel.index] = (contested ? votes(pixel) : windings[pixel.index]) < 0 ? -1 : 1;
  }

  [[nodiscard]] BACKLIT_HD bool has_dissent(const Pixel& pixel) const {
    bool differs = false;
    for_each_nearby(pixel, [&](int64_t i) { differs |= windings[i] == -windings[pixel.index]; });
    return differs;
  }

  [[nodiscard]] BACKLIT_HD int votes(const Pixel& pixel) const {
    const Vec3<Real> own = load_row<3>(normals, pixel.index);
    int sum = 0;
    for_each_nearby(pixel, [&](int64_t i) {
      if (dot(own, load_row<3>(normals, i)) > kLeastCosine) sum += windings[i];
    });
    return sum;
  }

  template <class Body>
  BACKLIT_HD void for_each_nearby(const Pixel& pixel, const Body& body) const {
    for (int y = max(pixel.y - 1, 0); y < min(pixel.y + 2, extent.height); ++y) {
      for (int x = max(pixel.x - 1, 0); x < min(pixel.x + 2, extent.width); ++x) {
        body(extent.pixel(pixel.image, x, y).index);
      }
    }
  }
};

#define BACKLIT_FOR_EACH_SIDES_PASS(Backend, Real)                                  \
  template void for_each_pixel(Backend&, const Extent&, const FindWindings<Real>&); \
  template void for_each_pixel(Backend&, const Extent&, const VoteOnSides<Real>&)

}  // namespace backlit::mesh
