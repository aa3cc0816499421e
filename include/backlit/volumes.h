// Raymarching a mixture of volumetric primitives (Lombardi et al. 2021): posed boxes of voxels.
//
// Arrays are all float32 or all float64, except that float32 goes with 16-bit templates too. N is
// the number of views and K of boxes. M is N, or 1 if all views see the same boxes.
#pragma once

#include <limits>

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit {

/// How opacity A grows with S, the sum of density times step along a ray.
enum class Accumulation : std::uint8_t {
  Additive,        ///< A = min(1, S).
  Multiplicative,  ///< A = 1 - exp(-S).
  Hybrid,          ///< A = min(1, (1 - exp(-k S)) / k), with k = 1 - additivity.
};

struct MarchOptions {
  /// Samples lie at origin + (tmin + i * step) * direction, for i = 0, 1, ... up to tmax.
  double step = 0;

  /// The range of every ray, unless `ranges` is given.
  double tmin = 0;
  double tmax = std::numeric_limits<double>::infinity();

  /// Density is scaled by exp(-fade_scale * sum |y|^fade_exponent), at y in [-1, 1]^3 of the box.
  double fade_scale = 8;
  double fade_exponent = 8;

  Accumulation accumulation = Accumulation::Additive;

  /// A multiplicative ray stops once 1 - A has fallen to this. The others stop at A = 1.
  double min_transmittance = 1e-4;

  /// Takes hybrid accumulation from multiplicative, at 0, to additive, at 1.
  double additivity = 0.5;

  /// If false, templates and warps have their channels before the three spatial axes.
  bool channels_last = true;

  // MVP's conventions.

  /// `scales` holds the reciprocals of the half-extents.
  bool inverse_scales = false;

  /// Every sample before tmax + 1e-5 counts in full, so tmax has no gradient.
  bool whole_steps = false;

  /// Within a step, boxes come in the order of a heap's leaves instead of by index.
  bool heap_order = false;
};

/// `A` is Array for values. It is MutableArray for their gradients, which are all optional.
template <class A>
struct MarchArrays {
  A origins;     ///< [N, H, W, 3]. Rays that are neighbours in this grid should be so in space.
  A directions;  ///< [N, H, W, 3], used as they are.
  A ranges;      ///< Optional [N, H, W, 2]: tmin and tmax.
  A positions;   ///< [M, K, 3], the centres.
  A rotations;   ///< [M, K, 3, 3], with the axes as columns.
  A scales;      ///< [M, K, 3], the half-extents.
  A templates;   ///< [M, K, Dz, Dy, Dx, 4]: colour and density.
  A warps;       ///< Optional [M, K, Ez, Ey, Ex, 3]: where in the template each point looks.
};

struct MarchInputs : MarchArrays<Array> {
  Array bvh;  ///< Optional int32 [M, K, 16], built over `volume_bounds`.
};

using MarchGradients = MarchArrays<MutableArray>;

struct MarchOutputs {
  MutableArray rgba;   ///< [N, H, W, 4]: premultiplied colour, and opacity.
  MutableArray depth;  ///< Optional [N, H, W]: t, premultiplied like the colour.

  // Optional, for the backward pass.

  MutableArray stops;       ///< int32 [N, H, W, 2]: the sample at which each ray stopped.
  MutableArray saturation;  ///< [N, H, W, 4]: colour and weight of one that filled it, or zeros.
  MutableArray built_bvh;   ///< int32 [M, K, 16], where the inputs have no tree.
};

void march_volumes(const Context& context, const MarchInputs& inputs, const MarchOptions& options,
                   const MarchOutputs& outputs);

/// `outputs` is only read. Either of `grad_rgba` and `grad_depth` may be absent.
void march_volumes_backward(const Context& context, const MarchInputs& inputs,
                            const MarchOptions& options, const MarchOutputs& outputs,
                            const Array& grad_rgba, const Array& grad_depth,
                            const MarchGradients& gradients);

/// How visible each template node is to the rays. Fills `sums` [M, K, Dz, Dy, Dx, 2] with the sums
/// over samples of the node's trilinear weight times the ray's 1 - A, and of that weight alone.
void volume_visibility(const Context& context, const MarchInputs& inputs,
                       const MarchOptions& options, const MutableArray& sums);

/// Fills `bounds`, float32 [M, K, 2, 3], for `build_bvh` and `refit_bvh`.
void volume_bounds(const Context& context, const Array& positions, const Array& rotations,
                   const Array& scales, const MutableArray& bounds);

}  // namespace backlit
