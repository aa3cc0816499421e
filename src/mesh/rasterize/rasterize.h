// The work of `rasterize`, for either back end: what to draw, what to write at a pixel once its
// triangle is known, and the adjoint of that.
#pragma once

#include "mesh/geometry.h"
#include "mesh/pixels.h"
#include "mesh/raster.h"
#include "mesh/rasterize/barycentrics.h"
#include "mesh/rasterize/viewport.h"

namespace backlit::mesh {

template <class Real>
struct Drawing {
  Drawing(const Mesh& mesh, const RasterizeOptions& options, const Extent& extent)
      : geometry(mesh),
        extent(extent),
        viewport(extent),
        ranges(options.ranges),
        behind(options.behind.as<uint64_t>()),
        keep_ties(options.keep_ties),
        culled_sign(!options.cull_back_faces ? 0
                    : options.y_down         ? 1
                                             : -1) {}

  /// The first triangle that an image shows, and the one after its last.
  [[nodiscard]] BACKLIT_HD Vec2<int> range(int image) const {
    const int count = geometry.triangles.count;
    if (ranges.data == nullptr) return {0, count};
    const Vec2<int64_t> given = cast<int64_t>(ranges.row<2>(image));
    const auto first = clamp<int64_t>(given.x, 0, count);
    return cast<int>(Vec2<int64_t>{first, clamp<int64_t>(given.x + given.y, first, count)});
  }

  /// `Inside` comes with the triangle ready to draw, and `Crossing` leaves it to be clipped.
  BACKLIT_HD Placement set_up(int image, int triangle, SnappedTriangle& snapped) const {
    const Corners<int> vertices = geometry.triangles[triangle];
    if (!geometry.vertices.has(vertices)) return Placement::Outside;
    const Corners<Vec4<Real>> corners = geometry.corners(image, vertices);
    const Placement placement = viewport.place(corners);
    if (placement != Placement::Inside) return placement;

    // Most triangles of a dense mesh end here, between the pixels' centres.
    snapped.corners = viewport.snap(corners);
    if (snapped.bounds(extent).empty()) return Placement::Outside;
    snapped.depths = viewport.depths(corners);
    return snapped.orient(culled_sign) ? Placement::Inside : Placement::Outside;
  }

  [[nodiscard]] BACKLIT_HD typename Viewport<Real>::Polygon clip(int image, int triangle) const {
    return viewport.clip(geometry.corners(image, geometry.triangles[triangle]));
  }

  /// Readies a piece of a clipped triangle. Returns whether there is anything to draw.
  BACKLIT_HD bool accept(SnappedTriangle& piece) const {
    return !piece.bounds(extent).empty() && piece.orient(culled_sign);
  }

  Geometry<Real> geometry;
  Extent extent;
  Viewport<Real> viewport;
  IndexReader ranges;
  const uint64_t* behind;
  bool keep_ties;
  int culled_sign;  ///< Of the areas of the triangles that are left out; zero if none are.
};

template <class Real>
struct RasterWriter {
  RasterWriter(const MutableRaster& raster, const Extent& extent)
      : grid(extent),
        triangle_ids(raster.triangle_id.as<int32_t>()),
        barycentrics(raster.barycentrics.as<Real>()),
        depths(raster.depth.as<Real>()),
        mask(raster.mask.as<bool>()),
        derivatives(raster.derivatives.as<Real>()),
        packed(raster.packed.as<Real>()),
        layer(raster.layer.as<uint64_t>()) {}

  /// `word` is that of the pixel's winning fragment.
  BACKLIT_HD void write(const Geometry<Real>& geometry, const Pixel& pixel, uint64_t word) const {
    const int triangle = Fragment::from_word(word).triangle;
    Surface<Real> surface{};
    if (triangle >= 0) {
      const auto corners = geometry.corners(pixel.image, geometry.triangles[triangle]);
      surface = TriangleAtPixel<Real>(corners, grid, pixel).surface();
    }
    store(pixel.index, triangle, surface);
    if (layer != nullptr) layer[pixel.index] = word;
  }

  /// All but the layer.
  BACKLIT_HD void store(int64_t i, int triangle, const Surface<Real>& surface) const {
    if (packed != nullptr) {
      const auto [u, v] = surface.barycentrics;
      store_row(packed, i, Vec4<Real>{u, v, surface.depth, encode_triangle<Real>(triangle)});
    }
    if (derivatives != nullptr) store_row(derivatives, i, surface.derivatives);
    if (triangle_ids != nullptr) triangle_ids[i] = triangle;
    if (barycentrics != nullptr) store_row(barycentrics, i, surface.barycentrics);
    if (depths != nullptr) depths[i] = surface.depth;
    if (mask != nullptr) mask[i] = triangle >= 0;
  }

  PixelGrid<Real> grid;
  int32_t* triangle_ids;
  Real* barycentrics;
  Real* depths;
  bool* mask;
  Real* derivatives;
  Real* packed;
  uint64_t* layer;
};

template <class Real>
void draw(Cpu& cpu, const Drawing<Real>& drawing, const RasterWriter<Real>& writer);

template <class Real>
void draw(Cuda& cuda, const Drawing<Real>& drawing, const RasterWriter<Real>& writer);

/// Carries the gradient of a pixel's surface to the positions of its triangle.
template <class Real, class Lanes>
BACKLIT_BODY void move_corners(const Geometry<Real>& geometry, const PixelGrid<Real>& grid,
                               const Pixel& pixel, int triangle, const Surface<Real>& grad,
                               bool damped, const Accumulator<Real>& grad_positions, Lanes lanes) {
  const Corners<int> vertices = geometry.triangles[triangle];
  const bool active = geometry.vertices.has(vertices) && !is_zero(grad);
  if (!lanes.any(active)) return;

  Corners<Vec4<Real>> terms{};
  if (active) {
    const TriangleAtPixel<Real> seen(geometry.corners(pixel.image, vertices), grid, pixel);
    terms = seen.surface_backward(grad, damped);
  }
  add_to_corners(grad_positions, lanes, triangle, active,
                 geometry.vertices.rows(pixel.image, vertices), terms);
}

template <class Real>
struct RasterizeBackward {
  static constexpr int kRegisters = 48;

  Geometry<Real> geometry;
  PixelGrid<Real> grid;
  const int32_t* triangle_ids;
  RasterReader<Real> grad_raster;
  const Real* grad_derivatives;
  bool damped;
  Accumulator<Real> grad_positions;

  void use_private_sums() { grad_positions = grad_positions.for_this_thread(); }

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes lanes) const {
    const int triangle = pixel.inside ? triangle_ids[pixel.index] : -1;
    const Surface<Real> grad = triangle >= 0 ? incoming(pixel.index) : Surface<Real>{};
    move_corners(geometry, grid, pixel, triangle, grad, damped, grad_positions, lanes);
  }

  [[nodiscard]] BACKLIT_HD Surface<Real> incoming(int64_t i) const {
    Surface<Real> grad{};
    if (grad_raster.packed != nullptr) grad.barycentrics = load_row<2>(grad_raster.packed, 2 * i);
    if (grad_raster.barycentrics != nullptr) {
      grad.barycentrics += load_row<2>(grad_raster.barycentrics, i);
    }
    if (grad_raster.depths != nullptr) grad.depth = grad_raster.depths[i];
    if (grad_derivatives != nullptr) grad.derivatives = load_row<4>(grad_derivatives, i);
    return grad;
  }
};

}  // namespace backlit::mesh
