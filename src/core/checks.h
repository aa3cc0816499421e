// Checks on an operator's arguments, with messages that name the argument, what was expected and
// what came. Shapes are written as in the docs, and a size's name is bound where it first appears:
//
//     Checks check("interpolate", context);
//     check.array("barycentrics", barycentrics, kReal, "N H W 2");
//     check.array("attributes", attributes, check.stored(), "N|1 V C");
//     const int64_t channels = check["C"];
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backlit/array.h"
#include "backlit/context.h"
#include "core/portable.h"

namespace backlit {

/// A set of dtypes.
class Dtypes {
 public:
  constexpr Dtypes(Dtype dtype)
      : bits_(1U << static_cast<int>(dtype)) {}  // NOLINT: meant to convert

  constexpr Dtypes operator|(Dtypes other) const {
    other.bits_ |= bits_;
    return other;
  }
  [[nodiscard]] constexpr bool has(Dtype dtype) const { return (bits_ & Dtypes(dtype).bits_) != 0; }
  constexpr bool operator==(const Dtypes&) const = default;

 private:
  uint32_t bits_;
};

/// The first array checked against this sets the call's precision, and later ones must match it.
inline constexpr Dtypes kReal = Dtypes(Dtype::Float32) | Dtype::Float64;
inline constexpr Dtypes kIndex = Dtypes(Dtype::Int32) | Dtype::Int64;

std::string to_string(const Shape& shape);

class Checks {
 public:
  Checks(const char* operation, const Context& context)
      : operation_(operation), needs_alignment_(context.device == Device::Cuda) {}

  /// `pattern` lists the sizes, separated by spaces. Each is a number, a name, or alternatives such
  /// as "N|1"; a leading "..." is a name that stands for any number of axes.
  void array(std::string_view name, const Array& array, Dtypes dtypes, std::string_view pattern);

  void optional(std::string_view name, const Array& given, Dtypes dtypes,
                std::string_view pattern) {
    if (given) array(name, given, dtypes, pattern);
  }

  /// An optional gradient, which has the dtype and shape of its `value`.
  void gradient(std::string_view name, const Array& gradient, const Array& value) const;

  /// Binds a size that comes from somewhere other than an array.
  void bind(std::string_view size, int64_t value, std::string_view source);

  /// Refuses a size past what the operator can index.
  void at_most(std::string_view size, int64_t limit) const;

  /// A bound size; for "...", the product of those axes.
  int64_t operator[](std::string_view size) const;

  /// The call's precision.
  [[nodiscard]] Dtype real() const { return real_; }

  /// What an array may be stored as: the call's precision or, beside float32, 16 bits.
  [[nodiscard]] Dtypes stored() const;

  /// Arguments are named in backquotes, which lets a drop-in put in its own names for them.
  [[noreturn]] void fail(const std::string& message) const;

 private:
  struct Size {
    std::string_view name;
    int64_t value;
    std::string_view source;
  };

  [[nodiscard]] const Size* find(std::string_view name) const;
  bool match_axis(std::string_view token, int64_t value, std::string_view source);
  bool match(const Shape& shape, std::string_view pattern, std::string_view source);
  void check_dtype(std::string_view name, Dtype dtype, Dtypes dtypes);
  void check_alignment(std::string_view name, const Array& array) const;
  [[nodiscard]] std::string describe(std::string_view pattern, std::string_view name) const;

  const char* operation_;
  bool needs_alignment_;
  Dtype real_ = Dtype::None;
  std::string_view real_source_;
  Shape leading_;  ///< What "..." stands for.
  std::vector<Size> sizes_;
};

}  // namespace backlit
