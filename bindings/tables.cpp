#include "tables.h"

#include <nanobind/stl/string.h>

#include <tuple>

#include "conversions.h"

namespace nb = nanobind;

namespace backlit::bindings {
namespace {

using Role = ArrayRow::Role;

/// A size as Python holds it: an int, or a symbol that does arithmetic like one.
struct Symbol {
  explicit Symbol(std::int64_t number) : value(nb::int_(number)) {}
  Symbol(nb::object symbol) : value(std::move(symbol)) {}  // NOLINT: meant to convert

  Symbol operator+(const Symbol& other) const { return value + other.value; }
  Symbol operator-(const Symbol& other) const { return value - other.value; }
  Symbol operator*(const Symbol& other) const { return value * other.value; }
  Symbol operator/(const Symbol& other) const { return value.floor_div(other.value); }
  bool operator<(const Symbol& other) const { return value < other.value; }

  nb::object value;
};

/// The sizes of one call, each as the first option or input that names it has it.
class Symbols {
 public:
  explicit Symbols(const Table& table) : table_(table), sizes_(table.sizes.size()) {}

  void bind(int size, nb::handle value) {
    if (size >= 0 && !sizes_[size]) sizes_[size] = nb::borrow(value);
  }

  void bind(const Pattern& pattern, const nb::tuple& shape) {
    const std::size_t leading = shape.size() - pattern.axes.size();
    if (pattern.leading) bind(Table::kLeading, nb::handle(shape)[nb::slice(leading)]);
    for (std::size_t i = 0; i < pattern.axes.size(); ++i)
      bind(pattern.axes[i].size, shape[leading + i]);
  }

  [[nodiscard]] nb::tuple shape(const Pattern& pattern) const {
    nb::list shape;
    if (pattern.leading) shape.extend(sizes_[Table::kLeading]);
    for (const auto& [size, choices] : pattern.axes) {
      shape.append((size >= 0 ? value_of(size) : value_of(choices.front())).value);
    }
    return nb::tuple(shape);
  }

 private:
  [[nodiscard]] Symbol value_of(int size) const {
    if (sizes_[size] && size != Table::kLeading) return sizes_[size];
    if (sizes_[size]) return nb::module_::import_("math").attr("prod")(sizes_[size]);
    const auto& [name, formula] = table_.sizes[size];
    if (!formula)
      throw ArgumentError(table_.operation + ": none of the arguments gives the size " + name);
    return value_of(*formula);
  }

  [[nodiscard]] Symbol value_of(const Formula& formula) const {
    return formula.evaluate<Symbol>([&](int size) { return value_of(size); });
  }

  const Table& table_;
  std::vector<nb::object> sizes_;
};

Dtype to_dtype(nb::handle name) {
  int code = 0;
  while (name_of(static_cast<Dtype>(code)) != to_name(name)) ++code;
  return static_cast<Dtype>(code);
}

nb::dict describe(const Operator& declared) {
  const auto names = [&](const auto& is_meant) {
    nb::list list;
    for (const ArrayRow& row : declared.table.arrays) {
      if (is_meant(row)) list.append(row.name);
    }
    return nb::tuple(list);
  };
  nb::dict modes;
  for (const OptionRow& row : declared.table.options) {
    nb::list choices;
    for (const std::string& mode : row.modes) choices.append(mode);
    if (!row.modes.empty()) modes[row.name.c_str()] = nb::tuple(choices);
  }

  nb::dict fields;
  fields["name"] = declared.name;
  fields["operation"] = declared.table.operation;
  fields["outputs"] = names([](auto& row) { return row.role == Role::Output && !row.is_optional; });
  fields["residuals"] = names([](auto& row) { return row.role == Role::Residual; });
  fields["saved"] = names([](auto& row) { return row.is_saved; });
  fields["differentiable"] =
      names([&](auto& row) { return declared.has(Pass::Backward) && row.grad_member != nullptr; });
  fields["half_precision"] = names([](auto& row) { return row.dtypes.has(Dtype::Float16); });
  fields["has_tangent"] = declared.has(Pass::Tangent);
  fields["modes"] = modes;
  fields["leaves_gaps"] = declared.table.leaves_gaps;
  return fields;
}

}  // namespace

nb::list describe_operators() {
  nb::list operators;
  for (const auto declared : registered_operators()) operators.append(describe(declared()));
  return operators;
}

void check(std::string_view name, const nb::dict& inputs, const nb::dict& options,
           const nb::tuple& outputs) {
  Call call(name);
  for (const auto [input, spec] : inputs) {
    call.set(to_name(input), {nullptr, to_dtype(spec[1]), to_shape(nb::cast<nb::tuple>(spec[0]))});
  }
  set_options(call, options);
  call.run({.dry_run = true}, [&](const Checks& checks) {
    for (const nb::handle output : outputs) {
      call.make(to_name(output), checks, [](Dtype, const Shape&) { return nullptr; });
    }
  });
}

nb::dict output_specs(std::string_view name, const nb::dict& inputs, const nb::dict& options,
                      const nb::tuple& outputs) {
  Call call(name);
  const Table& table = call.table();
  Symbols sizes(table);
  for (const auto [option, value] : options) {
    const OptionRow& row = table.options[table.find_option(to_name(option))];
    sizes.bind(row.size, value);
    if (row.kind <= OptionRow::Kind::Mode) call.set(row.name, nb::cast<double>(nb::float_(value)));
  }

  for (const auto [input, spec] : inputs) std::ignore = table.find_array(to_name(input));

  nb::object real;
  for (const ArrayRow& row : table.arrays) {
    if (!inputs.contains(row.name.c_str())) continue;
    const nb::object spec = inputs[row.name.c_str()];
    const auto shape = nb::cast<nb::tuple>(spec[0]);
    const Pattern* const pattern = of_rank(call.shapes_of(row), static_cast<int>(shape.size()));
    if (pattern != nullptr) sizes.bind(*pattern, shape);
    else check(name, inputs, options, outputs);  // It says what is wrong.
    if (!real && row.dtypes == kReal) real = spec[1];
  }

  nb::dict specs;
  for (const nb::handle output : outputs) {
    const ArrayRow& row = table.arrays[table.find_array(to_name(output))];
    nb::object dtype = row.dtypes == kReal ? real : nb::str(name_of(row.dtypes.first()));
    if (row.dtype_source >= 0) dtype = inputs[table.arrays[row.dtype_source].name.c_str()][1];
    if (!dtype) check(name, inputs, options, outputs);
    specs[output] = nb::make_tuple(sizes.shape(call.shapes_of(row).front()), dtype);
  }
  return specs;
}

}  // namespace backlit::bindings
