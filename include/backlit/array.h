// Non-owning views of dense, row-major arrays: all that the operators know of a tensor.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "backlit/error.h"

namespace backlit {

enum class Dtype : std::uint8_t {
  None,  ///< Marks an array that was not given.
  Bool,
  UInt8,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

/// The name that NumPy and PyTorch use for it, such as "float32".
const char* name_of(Dtype dtype);

/// Bytes per element.
std::size_t size_of(Dtype dtype);

template <class T>
constexpr Dtype dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return Dtype::Bool;
  } else if constexpr (std::is_same_v<T, std::uint8_t>) {
    return Dtype::UInt8;
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    return Dtype::Int32;
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return Dtype::Int64;
  } else if constexpr (std::is_same_v<T, float>) {
    return Dtype::Float32;
  } else {
    static_assert(std::is_same_v<T, double>, "backlit has no dtype for this type");
    return Dtype::Float64;
  }
}

class Shape {
 public:
  static constexpr int kMaxRank = 8;

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> sizes) {
    for (const std::int64_t size : sizes) append(size);
  }

  void append(std::int64_t size) {
    if (rank_ == kMaxRank) throw ArgumentError("an array may have at most 8 dimensions");
    sizes_[rank_++] = size;
  }

  [[nodiscard]] int rank() const { return rank_; }

  /// The size of an axis. Negative axes count from the end.
  std::int64_t operator[](int axis) const { return sizes_[axis < 0 ? axis + rank_ : axis]; }

  /// The number of elements.
  [[nodiscard]] std::int64_t count() const {
    std::int64_t product = 1;
    for (int axis = 0; axis < rank_; ++axis) product *= sizes_[axis];
    return product;
  }

  bool operator==(const Shape&) const = default;

 private:
  std::array<std::int64_t, kMaxRank> sizes_{};
  int rank_ = 0;
};

/// An array that an operator reads. On a CUDA device its data must be aligned to 16 bytes.
/// A default-constructed one stands for an optional argument that is left out.
struct Array {
  const void* data = nullptr;
  Dtype dtype = Dtype::None;
  Shape shape;

  Array() = default;
  Array(const void* data, Dtype dtype, const Shape& shape)
      : data(data), dtype(dtype), shape(shape) {}
  template <class T>
  Array(const T* data, const Shape& shape) : Array(data, dtype_of<T>(), shape) {}

  explicit operator bool() const { return dtype != Dtype::None; }

  [[nodiscard]] std::size_t bytes() const {
    return static_cast<std::size_t>(shape.count()) * size_of(dtype);
  }

  template <class T>
  [[nodiscard]] const T* as() const {
    return static_cast<const T*>(data);
  }
};

/// An array that an operator writes in full; it need not be initialised.
struct MutableArray : Array {
  MutableArray() = default;
  MutableArray(void* data, Dtype dtype, const Shape& shape) : Array(data, dtype, shape) {}
  template <class T>
  MutableArray(T* data, const Shape& shape) : Array(data, shape) {}

  template <class T>
  [[nodiscard]] T* as() const {
    return static_cast<T*>(const_cast<void*>(data));
  }
};

}  // namespace backlit
