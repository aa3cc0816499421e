// Holds a call to its operator's table, and keeps the sizes that it finds. Messages name the
// argument, what was expected and what came.
#pragma once

#include "backlit/context.h"
#include "core/table.h"

namespace backlit {

enum class Pass : uint8_t { Forward, Backward, Tangent };

/// What each pass adds to an operator's name, and to the names of its arrays' derivatives.
inline constexpr std::string_view kPassSuffixes[] = {"", "_backward", "_tangent"};
inline constexpr std::string_view kDerivativePrefixes[] = {"", "grad_", "tangent_"};

std::string to_string(const Shape& shape);

class Checks {
 public:
  /// Checks the options, the inputs and the limits.
  Checks(const Table& table, Pass pass, void* call, const Context& context);

  /// The dtype and shape that an output must have.
  [[nodiscard]] Array expected(const ArrayRow& output) const;

  /// Checks the outputs, or for the other passes the saved ones and all derivatives.
  void check_results();

  /// A size; for "...", the product of those axes.
  int64_t operator[](std::string_view size) const { return value_of(table_.find_size(size)); }

  /// The call's precision.
  [[nodiscard]] Dtype real() const { return real_; }

  /// Refuses a size past a limit that the table cannot state.
  void at_most(std::string_view size, int64_t most) const;

  /// Arguments are named in backquotes, which lets a drop-in put in its own names for them.
  [[noreturn]] void fail(const std::string& message) const;

 private:
  /// An array's name, or its gradient's.
  struct Name {
    const std::string* of = nullptr;
    bool is_gradient = false;

    [[nodiscard]] std::string quoted() const;
  };

  struct Size {
    int64_t value = 0;
    Name source;  ///< Empty until it is bound.
  };

  void check_options();
  void check_array(const ArrayRow& row, Name name, const Array& array, bool required);
  void check_dtype(const ArrayRow& row, Name name, Dtype dtype);
  void check_gradient(const ArrayRow& row) const;
  void check_alignment(Name name, const Array& array) const;
  void check_limit(const LimitRow& limit) const;

  bool match(const Pattern& pattern, const Shape& shape, Name source);
  [[nodiscard]] int64_t value_of(int size) const;
  [[nodiscard]] int64_t value_of(const Formula& formula) const;
  [[nodiscard]] Name source_of(int size) const;
  [[nodiscard]] std::string describe(const ArrayRow& row, Name name, const Array& given) const;
  [[nodiscard]] const Array& array(const Array* member) const { return *table_.in(call_, member); }

  const Table& table_;
  Pass pass_;
  void* call_;
  bool needs_alignment_;
  Dtype real_ = Dtype::None;
  Name real_source_;
  Shape leading_;  ///< What "..." stands for.
  std::vector<Size> sizes_;
};

}  // namespace backlit
