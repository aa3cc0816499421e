// The one calling convention between the front ends and the core: an entry point's name, named
// arrays and named numbers. The entry points are each operator `f`, its adjoint `f_backward` and
// its forward mode `f_tangent`, and the names are those of its table. Any other name is an error.
#pragma once

#include "core/operator.h"

namespace backlit::bindings {

class Call {
 public:
  explicit Call(std::string_view entry_point);

  void set(std::string_view name, const Array& array) { *slot(name).array = array; }
  void set(std::string_view name, double number);

  /// Gives memory to an output or a gradient: `allocate(dtype, shape)` returns its address.
  template <class Allocate>
  void make(std::string_view name, const Checks& check, const Allocate& allocate) {
    const Slot found = slot(name);
    *found.array = expected(found, check);
    found.array->data = allocate(found.array->dtype, found.array->shape);
  }

  void run(const Context& context, const Operator::Allocate& allocate = {}) {
    operator_->run(context, pass_, arguments_.get(), allocate);
  }

  /// A hash of what an operator's scratch follows from: its dtypes, shapes, flags and modes.
  [[nodiscard]] std::uint64_t signature(const Context& context) const;

  [[nodiscard]] const Table& table() const { return operator_->table; }
  [[nodiscard]] const std::vector<Pattern>& shapes_of(const ArrayRow& row) const {
    return table().shapes_of(row, arguments_.get());
  }

 private:
  struct Slot {
    const ArrayRow& row;
    Array* array;
  };

  Slot slot(std::string_view name);
  [[nodiscard]] Array expected(const Slot& slot, const Checks& check) const;

  const Operator* operator_;
  Pass pass_ = Pass::Forward;
  std::shared_ptr<void> arguments_;
};

}  // namespace backlit::bindings
