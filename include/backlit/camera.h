// Cameras: from pixels to rays, and from points to pixels.
#pragma once

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit {

enum class Lens : std::uint8_t {
  Pinhole,       ///< No coefficients.
  OpenCv,        ///< Up to 8 of k1 k2 p1 p2 k3 k4 k5 k6.
  Fisheye,       ///< Up to 4 of k1 k2 k3 k4, as in OpenCV's fisheye model.
  Orthographic,  ///< No coefficients. fx and fy are pixels per unit of length.
};

/// N cameras that look along +z, with x to the right and y down.
template <class A>
struct CameraArrays {
  A world_to_camera;    ///< [N, 4, 4], of which the last row is not read.
  A intrinsics;         ///< [N, 4] as (fx, fy, cx, cy). The first pixel's centre is (0.5, 0.5).
  A lens_coefficients;  ///< Optional, [N, C].
  A jitter;             ///< Optional, [N, H, W, 2]: offsets from the pixels' centres.
};
using Cameras = CameraArrays<Array>;

/// Fills `origins` [N, 3], unit `directions` [N, H, W, 3] and, if given, `projections` [N, 4, 4]
/// as `EllipsoidBackward` has them. A pixel that the lens cannot reach gets a zero direction.
/// An orthographic camera's `origins` are [N, H, W, 3], on its plane z = 0.
void camera_rays(const Context& context, const Cameras& cameras, Lens lens,
                 const MutableArray& origins, const MutableArray& directions,
                 const MutableArray& projections);

void camera_rays_backward(const Context& context, const Cameras& cameras, Lens lens,
                          const Array& grad_origins, const Array& grad_directions,
                          const CameraArrays<MutableArray>& grad_cameras);

/// Where each camera shows its `points` [N, P, 3] of the world.
///
///     pixels    [N, P, 2]      as (x, y)
///     depths    [N, P]         z in the camera's frame
///     visible   int32 [N, P]   0 behind the camera, or beyond a fold of its distortion
void project_points(const Context& context, const Cameras& cameras, Lens lens, const Array& points,
                    const MutableArray& pixels, const MutableArray& depths,
                    const MutableArray& visible);

void project_points_backward(const Context& context, const Cameras& cameras, Lens lens,
                             const Array& points, const Array& grad_pixels,
                             const Array& grad_depths,
                             const CameraArrays<MutableArray>& grad_cameras,
                             const MutableArray& grad_points);

}  // namespace backlit
