// Exact volume rendering of solid ellipsoids, each of constant density (Mai et al. 2024, "EVER:
// Exact Volumetric Ellipsoid Rendering for Real-time View Synthesis").
//
// The floating-point arrays of a call are all float32 or all float64. Gradients are optional: those
// that arrive count as zero if left out, and those that leave are computed only if given.
#pragma once

#include <limits>

#include "backlit/array.h"
#include "backlit/camera.h"
#include "backlit/context.h"

namespace backlit {

/// P primitives. One that is not finite, or has a scale that is not positive, a negative density or
/// a zero quaternion, is skipped and gets zero gradients.
template <class A>
struct EllipsoidArrays {
  A means;      ///< [P, 3]
  A scales;     ///< [P, 3] semi-axes.
  A quats;      ///< [P, 4] as (w, x, y, z), of any length.
  A densities;  ///< [P] extinction per unit length.
  A features;   ///< [P, K, 3] spherical harmonics, K = 1, 4, 9 or 16; to render, also [N, P, K, 3].
};
using Ellipsoids = EllipsoidArrays<Array>;

/// A ray that is not finite or has no direction meets nothing.
template <class A>
struct EllipsoidRayArrays {
  A origins;     ///< [..., 3] to trace; [N, 3] to render.
  A directions;  ///< [..., 3] to trace; [N, H, W, 3] to render. Of any length.
  A tmin, tmax;  ///< Optional, one distance per ray, in place of those in the options.
};
using EllipsoidRays = EllipsoidRayArrays<Array>;

enum class EllipsoidMoments : std::uint8_t {
  Exact,  ///< Depth and distortion are integrals over distance.
  Ever,   ///< They are sums over the segments' midpoints in EVER's warped distance. Tracing only.
};

struct EllipsoidOptions {
  double tmin = 0;
  double tmax = std::numeric_limits<double>::infinity();
  /// A ray ends at the first surface at which its transmittance is no more than this.
  double min_transmittance = 1e-4;
  EllipsoidMoments moments = EllipsoidMoments::Exact;
};

/// What each ray sees. Colour and depth are premultiplied by opacity.
template <class A>
struct EllipsoidIntegrals {
  A color;  ///< [..., 3]
  A opacity;
  A depth, distortion;  ///< Optional. Leaving out both saves time.
};

struct EllipsoidOutputs {
  EllipsoidIntegrals<MutableArray> integrals;
  MutableArray ends;          ///< Optional: where each ray ended, which the adjoint needs.
  MutableArray ray_events;    ///< Optional, int32: the surfaces that each ray crossed.
  MutableArray touch_counts;  ///< Optional, int32 [P], or [N, P] to render: crossings of each.
};

struct EllipsoidBackward {
  EllipsoidIntegrals<Array> integrals;  ///< From the forward pass.
  Array ends;                           ///< Likewise.
  EllipsoidIntegrals<Array> grad_integrals;

  EllipsoidArrays<MutableArray> grad_ellipsoids;
  EllipsoidRayArrays<MutableArray> grad_rays;

  /// [P, 2], or [N, P, 2] to render: the gradient for a move of each mean by one pixel.
  MutableArray grad_screen;
  /// For `grad_screen`: [M, 4, 4] matrices H with (x, y, z, 1) H = (depth px, depth py, depth, 1).
  /// One per view to render. To trace, one per ray, and rays past the last use the first.
  Array projections;
};

/// Integrates along arbitrary rays. `bvh` is optional: see `ellipsoid_bounds`.
void trace_ellipsoids(const Context& context, const Ellipsoids& scene, const EllipsoidRays& rays,
                      const Array& bvh, const EllipsoidOptions& options,
                      const EllipsoidOutputs& outputs);

void trace_ellipsoids_backward(const Context& context, const Ellipsoids& scene,
                               const EllipsoidRays& rays, const Array& bvh,
                               const EllipsoidOptions& options, const EllipsoidBackward& backward);

/// Fills float32 [P, 2, 3] with the boxes that `build_bvh` and `refit_bvh` take.
void ellipsoid_bounds(const Context& context, const Array& means, const Array& scales,
                      const Array& quats, const MutableArray& bounds);

/// Integrates along the rays of N views, by screen tiles: the result of tracing them, sooner. Rays
/// start no earlier than their origin. `world_to_camera` [N, 4, 4] only lines the tiles up with the
/// image, which matters for speed alone.
void render_ellipsoids(const Context& context, const Ellipsoids& scene, const EllipsoidRays& rays,
                       const Array& world_to_camera, const EllipsoidOptions& options,
                       const EllipsoidOutputs& outputs);

void render_ellipsoids_backward(const Context& context, const Ellipsoids& scene,
                                const EllipsoidRays& rays, const Array& world_to_camera,
                                const EllipsoidOptions& options, const EllipsoidBackward& backward);

struct ShadingOptions {
  int degree = 3;        ///< At most 4. Coefficients of higher degrees are left out.
  bool softplus = true;  ///< Keeps colours positive, as ln(1 + exp(10 c)) / 10.
};

/// Gives each primitive one colour per view, as the single coefficient that stands for it.
///
///     directions   [N, P, 3]      from each viewpoint to each mean, of any length
///     features     [P, K, 3]
///     shaded       [N, P, 1, 3]
void shade_ellipsoids(const Context& context, const Array& directions, const Array& features,
                      const ShadingOptions& options, const MutableArray& shaded);

void shade_ellipsoids_backward(const Context& context, const Array& directions,
                               const Array& features, const ShadingOptions& options,
                               const Array& grad_shaded, const MutableArray& grad_directions,
                               const MutableArray& grad_features);

}  // namespace backlit
