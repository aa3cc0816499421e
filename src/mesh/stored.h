// Attributes and texels beside float32 geometry may have 16 bits. One branch around their loads,
// the same for all threads, costs less than a second copy of every kernel would.
#pragma once

#include "core/storage.h"

namespace backlit::mesh {

/// Returns `body(reader)`, with the reader for data of this `dtype`.
template <class Real, class Body>
BACKLIT_HD auto read_stored(const void* data, Dtype dtype, const Body& body) {
  if constexpr (sizeof(Real) == 4) {
    if (dtype != Dtype::Float32) {
      return body(HalfReader{static_cast<const uint16_t*>(data), dtype == Dtype::BFloat16});
    }
  }
  return body(FullReader<Real>{static_cast<const Real*>(data)});
}

}  // namespace backlit::mesh
