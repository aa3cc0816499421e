// Sees a framework's tensors through DLPack, so that the module need not be linked to it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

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

class TensorReader {
 public:
  /// `exchange` is the tensor class's `__dlpack_c_exchange_api__`, which is several times as quick
  /// as making a capsule with `to_dlpack`. It may be None.
  TensorReader(nanobind::handle exchange, nanobind::object to_dlpack);

  /// Nothing, if the core does not know its layout, its dtype or its kind of device.
  std::optional<TensorView> operator()(nanobind::handle tensor) const;

 private:
  int (*describe_)(void* tensor, nanobind::dlpack::dltensor* description) = nullptr;
  nanobind::object to_dlpack_;
};

}  // namespace backlit::bindings
