// Forward mode for the mesh operators. Each pixel gathers its own tangents, so there are no sums to
// share, and channels go singly.
#pragma once

#include "core/dual.h"
#include "core/tangent.h"
#include "mesh/antialias/creases.h"
#include "mesh/antialias/silhouettes.h"
#include "mesh/shade/shade.h"

namespace backlit::mesh {

inline constexpr int kTangentRegisters = 128;

/// How the surface at a pixel changes as the positions move.
template <class Real>
struct SurfaceTangent {
  Geometry<Real> geometry;
  PixelGrid<Real> grid;
  const Real* tangents;
  bool damped = false;

  /// It fills the first `count` numbers of a `Surface`.
  BACKLIT_HD Surface<Real> operator()(const Pixel& pixel, int triangle, int count = 7) const {
    const Corners<int> vertices = geometry.triangles[triangle];
    if (!geometry.vertices.has(vertices)) return {};
    const TriangleAtPixel<Real> seen(geometry.corners(pixel.image, vertices), grid, pixel);
    Vec<Real, 7> result{};
    BACKLIT_DO_NOT_UNROLL
    for (int i = 0; i < count; ++i) {
      const auto row = seen.surface_backward(bit_cast<Surface<Real>>(one_hot<Real, 7>(i)), damped);
      const TangentSum<Real> sum{tangents, result[i]};
      BACKLIT_UNROLL
      for (int k = 0; k < 3; ++k)
        sum.add_row(geometry.vertices.row(pixel.image, vertices[k]), row[k]);
    }
    return bit_cast<Surface<Real>>(result);
  }
};

template <class Real>
struct RasterizeTangent {
  static constexpr int kRegisters = kTangentRegisters;

  SurfaceTangent<Real> surface;
  const int32_t* triangle_ids;
  bool with_derivatives;
  Real *barycentrics, *depths, *derivatives, *packed;

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes /*lanes*/) const {
    if (!pixel.inside) return;
    const int64_t i = pixel.index;
    const Surface<Real> change = surface(pixel, triangle_ids[i], with_derivatives ? 7 : 3);
    const auto [u, v] = change.barycentrics;
    if (barycentrics != nullptr) store_row(barycentrics, i, change.barycentrics);
    if (depths != nullptr) depths[i] = change.depth;
    if (derivatives != nullptr) store_row(derivatives, i, change.derivatives);
    if (packed != nullptr) store_row(packed, i, Vec4<Real>{u, v, 0, 0});
  }
};

/// Vertex attributes and their tangents.
template <class Real>
struct MovingAttributes {
  MovingAttributes(const Array& values, const Array& tangents)
      : values(values), tangents(tangents), channels(static_cast<int>(values.shape[-1])) {
    this->values.groups = channels;
  }

  /// The tangent of one channel at a pixel, where the weights have the tangent `change`.
  BACKLIT_HD Varying<Real, 1> operator()(const Pixel& pixel, const Shown<Real>& shown,
                                         const Weights<Real>& change, int channel) const {
    if (!values.vertices.has(shown.vertices)) return {};
    const Corners<int64_t> rows = values.rows(pixel.image, shown.vertices, channel);
    const auto corners =
        dual_of(values.template corners<1>(rows), tangents.template corners<1>(rows));
    const Weights<Dual<Real>> weights{dual_of(shown.weights.value, change.value),
                                      dual_of(shown.weights.derivatives, change.derivatives)};
    const auto [value, derivatives] = blend(corners, weights);
    return {{value[0].tangent}, {derivatives.x.tangent, derivatives.y.tangent}};
  }

  /// Fills a pixel of those of the two images that are given.
  BACKLIT_HD void write(const Pixel& pixel, const Shown<Real>& shown, const Weights<Real>& change,
                        Real* image, Real* derivatives) const {
    for (int c = 0; c < channels; ++c) {
      const Varying<Real, 1> result = (*this)(pixel, shown, change, c);
      const int64_t row = pixel.index * channels + c;
      if (image != nullptr) image[row] = result.value[0];
      if (derivatives != nullptr) store_row(derivatives, row, result.derivatives);
    }
  }

  Attributes<Real> values, tangents;
  int channels;
};

template <class Real>
struct InterpolateTangent {
  static constexpr int kRegisters = kTangentRegisters;

  RasterLookup<Real> look_up;
  RasterReader<Real> raster;
  const Real* raster_derivatives;
  MovingAttributes<Real> attributes;
  Real *values, *derivatives;

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes /*lanes*/) const {
    if (!pixel.inside) return;
    Weights<Real> change{raster.packed != nullptr ? load_row<2>(raster.packed, 2 * pixel.index)
                                                  : load_row<2>(raster.barycentrics, pixel.index)};
    if (derivatives != nullptr) change.derivatives = load_row<4>(raster_derivatives, pixel.index);
    attributes.write(pixel, look_up(pixel), change, values, derivatives);
  }
};

/// A texture and the tangents of its texels.
template <class Real, bool kCube>
struct MovingTexture {
  Sampler<Real, 1, kCube> values, tangents;

  template <class Backend>
  static MovingTexture of(Backend& backend, const Texture& texture, const Array& texel_tangents,
                          const Array& mip_tangents) {
    MovingTexture moving{texture.sampler<Real, 1, kCube>(), texture.sampler<Real, 1, kCube>()};
    moving.tangents.base = texel_tangents.data;
    moving.tangents.mips = mip_tangents.data;
    if (texture.options.built_mips && texture.mips) {
      const MutableArray built{backend.template scratch<std::byte>(texture.mips.bytes()),
                               texture.mips.dtype, texture.mips.shape};
      fill_mips(backend, texture.levels, texel_tangents, built);
      moving.tangents.mips = built.data;
    }
    return moving;
  }

  /// Fills a pixel of `colors` with its tangent, where the query has the tangent `change`.
  BACKLIT_HD void write(const Pixel& pixel, const TextureQuery<Real>& query,
                        const TextureQuery<Real>& change, Real* colors) const {
    const TextureLocation<Real> location = values.addressing.locate(query);
    tangents.sample(location, pixel, colors);
    if (location.face < 0 || values.addressing.filter == Filter::Nearest) return;

    using Flat = Vec<Real, sizeof(change) / sizeof(Real)>;
    Vec3<Real> shift{};  // Of s, t and the level.
    for (int i = 0; i < (location.blend > 0 ? 3 : 2); ++i) {
      const auto [s, t, level] = one_hot<Real, 3>(i);
      shift[i] = dot(bit_cast<Flat>(values.addressing.locate_backward(query, {s, t}, level)),
                     bit_cast<Flat>(change));
    }
    for (int c = 0; c < values.groups(); ++c) {
      colors[pixel.index * values.groups() + c] += dot(values.slopes(location, pixel, c), shift);
    }
  }
};

template <class Real, bool kCube>
struct TextureTangent {
  static constexpr int kRegisters = kTangentRegisters;

  MovingTexture<Real, kCube> texture;
  QueryArrays<Real, const Real*> queries, changes;
  Real* colors;

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes /*lanes*/) const {
    if (!pixel.inside) return;
    texture.write(pixel, queries.load(pixel.index, kCube), changes.load(pixel.index, kCube),
                  colors);
  }
};

/// The tangent of what `shade` draws, before it is antialiased.
template <class Real>
struct ShadeTangent {
  static constexpr int kRegisters = kTangentRegisters;

  MeshLookup<Real> look_up;
  SurfaceTangent<Real> surface;
  MovingAttributes<Real> attributes;
  MovingTexture<Real, false> texture;
  bool textured;
  Real* colors;

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes /*lanes*/) const {
    if (!pixel.inside) return;
    const Shown<Real> shown = look_up(pixel);
    const Surface<Real> moved = surface(pixel, shown.triangle, textured ? 7 : 2);
    const Weights<Real> change{moved.barycentrics, moved.derivatives};
    if (!textured) return attributes.write(pixel, shown, change, colors, nullptr);
    if (shown.triangle < 0) return texture.values.clear(pixel, colors);

    const auto [s, ds] = attributes(pixel, shown, change, 0);
    const auto [t, dt] = attributes(pixel, shown, change, 1);
    Attributes<Real> uv = attributes.values;
    uv.groups = 1;
    texture.write(pixel, query_of(uv, pixel, shown),
                  flat_query<Real>({s[0], t[0]}, {ds.x, ds.y, dt.x, dt.y}), colors);
  }
};

/// Adds what a blend gains from the movement of its edges.
template <class Edges>
struct MoveEdges : Blend<Edges> {
  static constexpr int kRegisters = kTangentRegisters;
  using Real = typename Edges::Real;

  const Real* position_tangents;

  BACKLIT_HD void operator()(const Pixel& pixel, uint32_t directions) const {
    this->edges.for_each_pair(pixel, directions, [&](const auto& pair) {
      if (pair.receiver() != pixel.index || !pair.differentiable()) return;
      Real change = 0;
      this->edges.share_backward(pair, 1, TangentSum<Real>{position_tangents, change});
      this->add_share(pixel, pair, change);
    });
  }
};

/// The tangent of `blend`, whose `blended` and `coverage` are those of the result.
template <class Backend, class Edges, class Real>
void blend_tangent(Backend& backend, const uint32_t* edge_mask, const Blend<Edges>& blend,
                   const Real* color_tangents, const Real* position_tangents) {
  const Extent extent = blend.edges.picture.extent;
  backend.copy_bytes(blend.blended, color_tangents, extent.count() * blend.channels * sizeof(Real));
  if (blend.coverage != nullptr)
    backend.fill_bytes(blend.coverage, 0, extent.count() * sizeof(Real));
  for_each_edge_pixel(backend, extent, edge_mask,
                      Blend<Edges>{blend.edges, blend.channels, color_tangents, blend.blended});
  for_each_edge_pixel(backend, extent, edge_mask, MoveEdges<Edges>{blend, position_tangents});
}

/// Adds one of the terms of creases.h to an image's tangent.
template <class Term>
struct MoveCreases {
  static constexpr int kRegisters = kTangentRegisters;
  using Real = typename Term::Real;

  Boundaries<Real> boundaries;
  Term term;
  const Real* position_tangents;
  Real* image;

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes /*lanes*/) const {
    const Picture<Real>& picture = boundaries.picture;
    for (int d = 0; d < 4 && pixel.inside; ++d) {
      PixelPair<Real> pair{pixel, Direction{d}.from(pixel, picture.extent)};
      if (!pair.second.inside) continue;
      if (Direction{d}.sign() < 0) swap(pair.first, pair.second);
      const Direction onwards = Direction{d}.positive();
      if (!EdgeMask::has(boundaries.table.creases, picture.extent, pair.first, onwards)) continue;

      Real velocity = 0;
      PairBoundary<Real>(picture, pair.first, onwards, boundaries.table.key(pair.first, onwards))
          .crossing_backward(Real(0.5), TangentSum<Real>{position_tangents, velocity});
      term(picture, pair, onwards, pixel,
           [&](int64_t index, Real gain) { image[index] += velocity * gain; });
    }
  }
};

/// Instantiates a back end's schedules in one precision.
#define BACKLIT_FOR_EACH_TANGENT_PASS(Backend, Real)                                          \
  template void for_each_pixel(Backend&, const Extent&, const RasterizeTangent<Real>&);       \
  template void for_each_pixel(Backend&, const Extent&, const InterpolateTangent<Real>&);     \
  template void for_each_pixel(Backend&, const Extent&, const TextureTangent<Real, false>&);  \
  template void for_each_pixel(Backend&, const Extent&, const TextureTangent<Real, true>&);   \
  template void for_each_pixel(Backend&, const Extent&, const ShadeTangent<Real>&);           \
  template void for_each_pixel(Backend&, const Extent&, const MoveCreases<ColorJump<Real>>&); \
  template void for_each_pixel(Backend&, const Extent&,                                       \
                               const MoveCreases<BarycentricSlope<Real>>&);                   \
  template void for_each_edge_pixel(Backend&, const Extent&, const uint32_t*,                 \
                                    const MoveEdges<Boundaries<Real>>&);                      \
  template void for_each_edge_pixel(Backend&, const Extent&, const uint32_t*,                 \
                                    const MoveEdges<Silhouettes<Real>>&)

}  // namespace backlit::mesh
