// Differentiable operators on triangle meshes.
//
// Images are [N, H, W, C]. Pixel [n, i, j] has its centre at x / w = (2 j + 1) / W - 1 and
// y / w = (2 i + 1) / H - 1. Real arrays are all float32 or all float64; beside float32, attributes
// and textures may have 16 bits. Indices are int32 or int64.
//
// The adjoint of `f` is `f_backward`. It takes the arguments of `f`, then the gradients that
// arrive, then those to fill. Any of these gradients may be left out.
#pragma once

#include <span>

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit {

struct Mesh {
  Array positions;  ///< Clip space: [N, V, 4], or [V, 4] shared by all images.
  Array triangles;  ///< [T, 3]. One with an index outside [0, V) is not drawn.
  Array topology;   ///< From `build_topology`. Only `find_boundaries` needs it.
};

/// What `rasterize` finds at each pixel; zero where nothing is. It fills those that are given.
template <class A>
struct BasicRaster {
  A triangle_id;   ///< int32 [N, H, W]: a row of the triangles, or -1.
  A barycentrics;  ///< [N, H, W, 2]: (u, v), the weights of the first and second vertex.
  A depth;         ///< [N, H, W]: z / w.
  A mask;          ///< bool [N, H, W].
  A derivatives;   ///< [N, H, W, 4]: (du/dX, du/dY, dv/dX, dv/dY), per pixel.
  A packed;        ///< [N, H, W, 4]: (u, v, depth, triangle_id + 1). Stands in for those three.
  A layer;         ///< int32 [N, H, W, 2]: opaque; lets another call peel this layer off.

  template <class B>
  operator BasicRaster<B>() const {  // NOLINT: a mutable raster is meant to convert
    return {triangle_id, barycentrics, depth, mask, derivatives, packed, layer};
  }
};
using Raster = BasicRaster<Array>;
using MutableRaster = BasicRaster<MutableArray>;

// ---- Rasterizing

struct RasterizeOptions {
  int height = 0;
  int width = 0;

  /// [N, 2]: image n shows `ranges[n, 1]` triangles from `ranges[n, 0]` on. Without it each image
  /// shows them all, and shared positions give one image.
  Array ranges;

  /// The `layer` of an earlier call. Only what lies strictly behind it is drawn.
  Array behind;

  /// Leaves out triangles that run clockwise when x points right and y up.
  bool cull_back_faces = false;

  /// Differentiates as nvdiffrast does: through the limits on u and v, and damped for small areas.
  bool damped_gradients = false;

  /// Says that y points down, which swaps the triangles that `cull_back_faces` leaves out.
  bool y_down = false;

  /// Also draws what ties with `behind` and lost to it, so that peeling skips no surface.
  bool keep_ties = false;
};

void rasterize(const Context& context, const Mesh& mesh, const RasterizeOptions& options,
               const MutableRaster& raster);

/// Coverage has no gradient: that is the job of `antialias`. Of `grad_raster.packed`, only u and v
/// count.
void rasterize_backward(const Context& context, const Mesh& mesh, const RasterizeOptions& options,
                        const Array& triangle_id, const Raster& grad_raster,
                        const MutableArray& grad_positions);

// ---- Interpolating

inline constexpr int kMaxInterpolatedBuffers = 8;

template <class A>
struct BasicInterpolated {
  A values;       ///< [N, H, W, C]
  A derivatives;  ///< [N, H, W, 2 C]: (d/dX, d/dY) of each channel. Needs the raster's derivatives.
};
using Interpolated = BasicInterpolated<Array>;
using MutableInterpolated = BasicInterpolated<MutableArray>;

/// Each of `attributes` is [V, C], [1, V, C] or [N, V, C], and has its entry in `outputs`.
void interpolate(const Context& context, std::span<const Array> attributes, const Raster& raster,
                 const Array& triangles, std::span<const MutableInterpolated> outputs);

void interpolate_backward(const Context& context, std::span<const Array> attributes,
                          const Raster& raster, const Array& triangles,
                          std::span<const Interpolated> grad_outputs,
                          std::span<const MutableArray> grad_attributes,
                          const MutableRaster& grad_raster);

// ---- Texturing

enum class Filter : std::uint8_t { Nearest, Linear, LinearMipmapNearest, LinearMipmapLinear };
enum class Boundary : std::uint8_t { Wrap, Clamp, Zero, Cube };

template <class A>
struct BasicTextureInputs {
  A texels;          ///< [M, Ht, Wt, C], or [M, 6, Wt, Wt, C] for a cube map. M is 1 or N.
  A mips;            ///< [K, C]: levels 1 and up, each laid out like `texels`, end to end.
  A uv;              ///< [N, H, W, 2], or directions [N, H, W, 3].
  A uv_derivatives;  ///< [N, H, W, 4] or [N, H, W, 6]: (d/dX, d/dY) of each.
  A level_bias;      ///< [N, H, W]
};
using TextureInputs = BasicTextureInputs<Array>;
using TextureGradients = BasicTextureInputs<MutableArray>;

struct TextureOptions {
  Filter filter = Filter::Linear;
  Boundary boundary = Boundary::Wrap;

  /// Whether `mips` came from `build_mips`, so that their gradient belongs to the texels.
  bool built_mips = true;
};

/// K for the levels 1 to `max_level` of these texels, or down to 1 x 1 if that comes first. Level l
/// has max(1, Ht >> l) rows and max(1, Wt >> l) columns.
std::int64_t mip_texel_count(const Shape& texels, int max_level);

/// Fills as many levels as `mips` holds. A texel is the area-weighted mean of those under it.
void build_mips(const Context& context, const Array& texels, const MutableArray& mips);

/// `color` is [N, H, W, C].
void texture(const Context& context, const TextureInputs& inputs, const TextureOptions& options,
             const MutableArray& color);

void texture_backward(const Context& context, const TextureInputs& inputs,
                      const TextureOptions& options, const Array& grad_color,
                      const TextureGradients& gradients);

// ---- Antialiasing

/// Finds what lies across each edge. `topology` is opaque, int32 [T, 3, 2].
void build_topology(const Context& context, const Array& triangles, const MutableArray& topology);

/// The same, but `vertices` [V, C] whose rows are equal count as one, so the mesh need not be
/// welded. `topology` is int32 [T, 3, 3].
void build_topology(const Context& context, const Array& vertices, const Array& triangles,
                    const MutableArray& topology);

/// L in the shape of `boundaries`, for images of this width.
std::int64_t boundary_row_length(int width);

/// Finds the silhouettes and intersections that run between neighbouring pixels. `boundaries` is
/// opaque, int32 [N, H, L], and serves every image that is antialiased with this mesh and raster.
/// Most of it is neither written nor read.
void find_boundaries(const Context& context, const Mesh& mesh, const Raster& raster,
                     const MutableArray& boundaries);

/// Blends `color` [N, H, W, C] across the boundaries, by the share of each pixel that they cut off.
void antialias(const Context& context, const Mesh& mesh, const Raster& raster,
               const Array& boundaries, const Array& color, const MutableArray& blended);

void antialias_backward(const Context& context, const Mesh& mesh, const Raster& raster,
                        const Array& boundaries, const Array& color, const Array& grad_blended,
                        const MutableArray& grad_color, const MutableArray& grad_positions);

// ---- Shading: `interpolate`, `texture` and `antialias` in one, with no images between them

template <class A>
struct BasicMaterial {
  A attributes;  ///< [V, C], [1, V, C] or [N, V, C]: colours or, with texels, their coordinates.
  A texels;      ///< [M, Ht, Wt, C], or left out.
  A mips;        ///< As in `TextureInputs`.
};
using Material = BasicMaterial<Array>;
using MaterialGradients = BasicMaterial<MutableArray>;

struct ShadeOptions {
  Array attribute_triangles;  ///< [T, 3] rows of the attributes, if not the mesh's own triangles.
  TextureOptions texture;     ///< Any but a cube map.
};

/// Fills `color` [N, H, W, C] and, if it is given, `coverage` [N, H, W]. Both are zero where
/// nothing is. Of the raster it needs `triangle_id` and `depth`.
void shade(const Context& context, const Mesh& mesh, const Raster& raster, const Array& boundaries,
           const Material& material, const ShadeOptions& options, const MutableArray& color,
           const MutableArray& coverage);

void shade_backward(const Context& context, const Mesh& mesh, const Raster& raster,
                    const Array& boundaries, const Material& material, const ShadeOptions& options,
                    const Array& grad_color, const Array& grad_coverage,
                    const MutableArray& grad_positions, const MaterialGradients& grad_material);

}  // namespace backlit
