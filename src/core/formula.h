// Integer arithmetic on an operator's sizes, kept as a tree. The checks evaluate it on numbers, and
// the shape rule on a compiler's symbols.
#pragma once

#include <cstdint>
#include <vector>

namespace backlit {

/// Its operands are never negative, so `/` rounds down. `divide_up` of core/scalar.h takes it too.
class Formula {
 public:
  Formula(std::int64_t constant) : value_(constant) {}  // NOLINT: meant to convert

  /// The size with this number in its table.
  static Formula of_size(int size) { return {Kind::Size, size, {}}; }

  friend Formula operator+(const Formula& a, const Formula& b) { return {Kind::Sum, 0, {a, b}}; }
  friend Formula operator-(const Formula& a, const Formula& b) { return {Kind::Less, 0, {a, b}}; }
  friend Formula operator*(const Formula& a, const Formula& b) { return {Kind::Times, 0, {a, b}}; }
  friend Formula operator/(const Formula& a, const Formula& b) { return {Kind::Over, 0, {a, b}}; }
  friend Formula min(const Formula& a, const Formula& b) { return {Kind::Min, 0, {a, b}}; }
  friend Formula max(const Formula& a, const Formula& b) { return {Kind::Max, 0, {a, b}}; }

  /// `value_of(size)` gives the `Number` for each size that is mentioned.
  template <class Number, class ValueOf>
  [[nodiscard]] Number evaluate(const ValueOf& value_of) const {
    if (kind_ == Kind::Constant) return Number(value_);
    if (kind_ == Kind::Size) return value_of(static_cast<int>(value_));
    const auto a = operands_[0].evaluate<Number>(value_of);
    const auto b = operands_[1].evaluate<Number>(value_of);
    if (kind_ == Kind::Sum) return a + b;
    if (kind_ == Kind::Less) return a - b;
    if (kind_ == Kind::Times) return a * b;
    if (kind_ == Kind::Over) return a / b;
    return (a < b) == (kind_ == Kind::Min) ? a : b;
  }

  /// The first size that is mentioned, or -1.
  [[nodiscard]] int first_size() const {
    for (const Formula& operand : operands_) {
      if (operand.first_size() >= 0) return operand.first_size();
    }
    return kind_ == Kind::Size ? static_cast<int>(value_) : -1;
  }

 private:
  enum class Kind : std::uint8_t { Constant, Size, Sum, Less, Times, Over, Min, Max };

  Formula(Kind kind, std::int64_t value, std::vector<Formula> operands)
      : kind_(kind), value_(value), operands_(std::move(operands)) {}

  Kind kind_ = Kind::Constant;
  std::int64_t value_;
  std::vector<Formula> operands_;
};

}  // namespace backlit
