// Cameras: from pixels to rays, and from points to pixels.
#pragma once

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit {

enum class Lens : std::uint8_t {
  Pinhole,  ///< No coefficients.
  OpenCv,   ///< Up to 8 of k1 k2 p1 p2 k3 k4 k5 k6.
  Fisheye,  ///< Up to 4 of k1 k2 k3 k4, as in OpenCV's fisheye model.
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
void camera_rays(const Context& context, const Cameras& cameras, Lens lens,
                 const MutableArray& origins, const MutableArray& directions,
                 const MutableArray& projections);

void camera_rays_backward(const Context& context, const Cameras& cameras, Lens lens,
                          const Array& grad_origins, const Array& grad_directions,
                          const CameraArrays<MutableArray>& grad_cameras);

}  // namespace backlit
