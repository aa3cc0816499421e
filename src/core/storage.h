// Reading arrays that may be stored in 16 bits. Kernels are templated on a reader, and compute in
// its `Real`. The two 16-bit formats share a reader, which keeps down the number of kernels.
#pragma once

#include "backlit/array.h"
#include "core/vec.h"

namespace backlit {

BACKLIT_HD float from_float16(uint16_t bits) {
#if defined(__CUDA_ARCH__)
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  // Moving the fields into place and scaling by the difference in bias handles subnormals too.
  const uint32_t fields = (bits & 0x7fffU) << 13;
  const float magnitude = fields >= 0x0f800000U ? bit_cast<float>(fields | 0x7f800000U)
                                                : bit_cast<float>(fields) * 0x1p112F;
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
#endif
}

/// Rounds to nearest, ties to even.
BACKLIT_HD uint16_t to_float16(float value) {
#if defined(__CUDA_ARCH__)
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const uint32_t sign = (bit_cast<uint32_t>(value) >> 16) & 0x8000U;
  const float magnitude = abs(value);
  if (!(magnitude < 65520.0F)) return sign | (std::isnan(value) ? 0x7e00U : 0x7c00U);
  if (magnitude < 0x1p-14F) return sign | static_cast<uint32_t>(rint(magnitude * 0x1p24F));
  const uint32_t rebased = bit_cast<uint32_t>(magnitude) - (112U << 23);
  return sign | ((rebased + 0xfffU + ((rebased >> 13) & 1)) >> 13);
#endif
}

BACKLIT_HD float from_bfloat16(uint16_t bits) {
  return bit_cast<float>(static_cast<uint32_t>(bits) << 16);
}

/// Rounds to nearest, ties to even.
BACKLIT_HD uint16_t to_bfloat16(float value) {
  const auto bits = bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return 0x7fc0U;
  return (bits + 0x7fffU + ((bits >> 16) & 1)) >> 16;
}

/// Reads float32 or float64.
template <class T>
struct FullReader {
  using Real = T;
  const T* data;

  BACKLIT_HD T operator[](int64_t index) const { return data[index]; }

  template <int N>
  [[nodiscard]] BACKLIT_HD Vec<T, N> row(int64_t index) const {
    return load_row<N>(data, index);
  }
};

/// Reads float16 or bfloat16 as float32.
struct HalfReader {
  using Real = float;
  const uint16_t* data;
  bool bfloat;

  BACKLIT_HD float operator[](int64_t index) const { return widen(data[index]); }

  template <int N>
  [[nodiscard]] BACKLIT_HD Vec<float, N> row(int64_t index) const {
    const Vec<uint16_t, N> bits = load_row<N>(data, index);
    Vec<float, N> value;
    BACKLIT_UNROLL
    for (int i = 0; i < N; ++i) value[i] = widen(bits[i]);
    return value;
  }

  [[nodiscard]] BACKLIT_HD float widen(uint16_t bits) const {
    return bfloat ? from_bfloat16(bits) : from_float16(bits);
  }
};

inline bool is_half(Dtype dtype) { return dtype == Dtype::Float16 || dtype == Dtype::BFloat16; }

/// Calls `body(reader)` with the reader for a floating-point array.
template <class Body>
void with_reader(const Array& array, Body&& body) {
  if (is_half(array.dtype)) {
    body(HalfReader{array.as<uint16_t>(), array.dtype == Dtype::BFloat16});
  } else if (array.dtype == Dtype::Float64) {
    body(FullReader<double>{array.as<double>()});
  } else {
    body(FullReader<float>{array.as<float>()});
  }
}

}  // namespace backlit
