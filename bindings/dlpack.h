// Sees a framework's tensors through DLPack, so that the module need not be linked to it.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit::bindings {

struct Place {
  Device device;
  int index;

  bool operator==(const Place&) const = default;
};

struct TensorView {
  MutableArray array;
  Place place;
  bool dense;  ///< Whether it is row-major and aligned to 16 bytes, as the core wants it.
};

/// `to_dlpack` makes a capsule of the tensor. The result is empty if the core does not know its
/// layout, its dtype or its kind of device.
std::optional<TensorView> view_of(nanobind::handle tensor, nanobind::handle to_dlpack);

}  // namespace backlit::bindings
