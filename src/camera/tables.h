// The rows that every operator with cameras has in its table.
#pragma once

#include "backlit/camera.h"
#include "core/checks.h"

namespace backlit::camera {

/// Binds N, the number of views. It leaves out the jitter.
void declare_cameras(Table& t, const Cameras& cameras, const Lens& lens,
                     const CameraArrays<MutableArray>& grad);

void validate_cameras(const Checks& check, const Cameras& cameras, Lens lens);

}  // namespace backlit::camera
