// The one declaration of an operator's arrays, sizes and options. The checks, the bindings and the
// front ends' shape rules all read it. docs/contributing.md has a whole example.
//
//     t.input("image", image, kReal, "N H W C").gradient(grad_image);
//     t.option("factor", factor).between(1, 8).binds("F");
//     t.size("Y", t["H"] / t["F"]);
//     t.output("rows", rows, kReal, "N Y W C").gradient(grad_rows);
//
// A shape is written as in the docs. A size is bound by the first option or array that names it.
//
//     "P 3"             a size and a number          "N|1 V C"         either size on that axis
//     "P D or N P D"    either rank                  "P K=1|4|9 3"     either, and it is called K
//     "... 3"           any leading axes, the same wherever "..." appears
//
// Names that end in ".0" to ".9" are those of a list. Messages leave the number out.
#pragma once

#include <bit>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backlit/array.h"
#include "core/formula.h"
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

  [[nodiscard]] Dtype first() const { return static_cast<Dtype>(std::countr_zero(bits_)); }

 private:
  uint32_t bits_;
};

/// The first array of this kind sets the call's precision, and the others must have it too.
inline constexpr Dtypes kReal = Dtypes(Dtype::Float32) | Dtype::Float64;
/// The call's precision or, beside float32, 16 bits. Front ends widen all other 16-bit inputs.
inline constexpr Dtypes kStored = kReal | Dtype::Float16 | Dtype::BFloat16;
inline constexpr Dtypes kIndex = Dtypes(Dtype::Int32) | Dtype::Int64;

class Table;

/// A shape of one rank, parsed.
struct Pattern {
  struct Axis {
    int size = -1;                 ///< The size that it names, if any.
    std::vector<Formula> choices;  ///< If there are any, it must equal one.
  };

  std::string text;
  bool leading = false;  ///< Whether "..." comes before the `axes`.
  std::vector<Axis> axes;
};

/// The one of these that fits an array of this rank, or null.
const Pattern* of_rank(const std::vector<Pattern>& patterns, int rank);

struct ArrayRow {
  enum class Role : uint8_t { Input, Output, Residual };

  /// An input that may be left out, or an output that is filled only if it is asked for.
  ArrayRow& optional();
  /// An output that the adjoint reads.
  ArrayRow& saved();
  /// Makes it differentiable. `grad` is "grad_<name>" to the adjoint. It may be left out, unless it
  /// is the only gradient that can arrive.
  ArrayRow& gradient(const Array& grad);
  /// An input that is optional unless an earlier one is given, or unless that is left out.
  ArrayRow& required_with(std::string_view input);
  ArrayRow& required_without(std::string_view input);
  /// It has the dtype of an earlier input.
  ArrayRow& dtype_of(std::string_view input);
  /// It has another shape if an earlier flag or mode has this value.
  template <class Value>
  ArrayRow& shape_if(std::string_view option, Value value, std::string_view shape);

  Table* table;
  std::string name;
  Role role;
  const Array* member;
  Dtypes dtypes;
  std::vector<Pattern> shapes;

  const Array* grad_member = nullptr;
  bool is_optional = false;
  bool is_saved = false;
  int needed_by = -1, stands_in_for = -1, dtype_source = -1;  ///< Rows of arrays.
  int other_option = -1;
  double other_value = 0;
  std::vector<Pattern> other_shapes;
};

/// An option that a front end leaves out keeps the value that its member starts with.
struct OptionRow {
  enum class Kind : uint8_t { Flag, Mode, Integer, Real };

  /// `expected` completes "`name` must be ...".
  OptionRow& must_be(std::string expected, std::function<bool(double)> holds);
  OptionRow& between(double least, double most);
  /// Its value is this size. One that is an empty `std::optional` leaves the size to the arrays.
  OptionRow& binds(std::string_view size);

  Table* table;
  std::string name;
  Kind kind;
  double most;  ///< The greatest whole number that the member can hold.
  const void* member;
  std::optional<double> (*get)(const void* member);
  void (*set)(void* member, double value);

  std::vector<std::string> modes;
  std::string expectation;
  std::function<bool(double)> is_valid;
  int size = -1;
};

struct SizeRow {
  std::string name;
  std::optional<Formula> formula;
};

struct LimitRow {
  int size;
  int64_t most;
};

/// Rows point at the members of one call, the prototype. `in` finds those members in another.
class Table {
 public:
  /// The number of the size "...", whose value is the product of those axes.
  static constexpr int kLeading = 0;

  Table(std::string_view operation, const void* prototype)
      : operation(operation), prototype_(static_cast<const char*>(prototype)) {}
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  ArrayRow& input(std::string name, const Array& member, Dtypes dtypes, std::string_view shape);
  ArrayRow& output(std::string name, const Array& member, Dtypes dtypes, std::string_view shape);
  /// An output that is there for the adjoint. Front ends ask for it when one may follow.
  ArrayRow& residual(std::string name, const Array& member, Dtypes dtypes, std::string_view shape);

  /// A bool, a number, an optional integer, or an enum with the names of its `modes`.
  template <class T>
  OptionRow& option(std::string name, const T& member, std::vector<std::string> modes = {});

  /// Defines a size, unless an earlier row binds it.
  void size(std::string_view name, const Formula& formula);
  /// Refuses a size past what the operator can index, before any output is allocated.
  void limit(std::string_view size, int64_t most);
  /// A size that an earlier row names.
  Formula operator[](std::string_view size) const { return Formula::of_size(find_size(size)); }

  // Each throws if there is no such row.
  [[nodiscard]] int find_array(std::string_view name) const;
  [[nodiscard]] int find_option(std::string_view name) const;
  [[nodiscard]] int find_size(std::string_view name) const;

  template <class T>
  T* in(void* call, const T* member) const {
    const auto offset = reinterpret_cast<const char*>(member) - prototype_;
    return reinterpret_cast<T*>(static_cast<char*>(call) + offset);
  }

  /// The shapes that an array may have in this call: see `shape_if`.
  [[nodiscard]] const std::vector<Pattern>& shapes_of(const ArrayRow& row, void* call) const;

  /// What messages call the operator: its name, unless users know it as a part of another.
  std::string operation;
  /// Whether parts of the outputs, which nothing reads, are left unwritten.
  bool leaves_gaps = false;

  std::vector<ArrayRow> arrays;
  std::vector<OptionRow> options;
  std::vector<SizeRow> sizes{{"...", {}}};
  std::vector<LimitRow> limits;

 private:
  friend ArrayRow;
  friend OptionRow;

  int add_size(std::string_view name);
  Pattern::Axis parse_axis(std::string_view text);
  std::vector<Pattern> parse(std::string_view shapes);

  const char* prototype_;
};

template <class Value>
ArrayRow& ArrayRow::shape_if(std::string_view option, Value value, std::string_view shape) {
  other_option = table->find_option(option);
  other_value = static_cast<int>(value);
  other_shapes = table->parse(shape);
  return *this;
}

template <class T>
OptionRow& Table::option(std::string name, const T& member, std::vector<std::string> modes) {
  using enum OptionRow::Kind;
  constexpr auto kKind = std::is_same_v<T, bool>       ? Flag
                         : std::is_enum_v<T>           ? Mode
                         : std::is_floating_point_v<T> ? Real
                                                       : Integer;
  const auto get = [](const void* from) -> std::optional<double> {
    if constexpr (kKind == Mode) return static_cast<int>(*static_cast<const T*>(from));
    else return *static_cast<const T*>(from);
  };
  const auto set = [](void* to, double value) {
    if constexpr (kKind == Real) *static_cast<T*>(to) = static_cast<T>(value);
    else *static_cast<T*>(to) = static_cast<T>(static_cast<int64_t>(value));
  };
  const double most =
      std::is_same_v<T, int64_t> || std::is_same_v<T, std::optional<int64_t>> ? 0x1p53 : INT32_MAX;
  options.push_back({this, std::move(name), kKind, most, &member, get, set, std::move(modes)});
  OptionRow& row = options.back();
  return kKind == Mode ? row.between(0, static_cast<double>(row.modes.size()) - 1) : row;
}

/// A number as messages write it.
std::string to_text(double number);

}  // namespace backlit
