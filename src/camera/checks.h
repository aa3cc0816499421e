// What every operator requires of its cameras.
#pragma once

#include "backlit/camera.h"
#include "core/checks.h"

namespace backlit::camera {

/// Binds N, the number of views.
void check_cameras(Checks& check, const Cameras& cameras, Lens lens);

void check_gradients(Checks& check, const Cameras& cameras, const CameraArrays<MutableArray>& grad);

}  // namespace backlit::camera
