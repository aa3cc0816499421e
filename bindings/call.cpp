#include "call.h"

#include <cmath>
#include <unordered_map>

namespace backlit::bindings {
namespace {

const Operator* find_operator(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Operator*> operators;
    for (const auto declared : registered_operators()) operators[declared().name] = &declared();
    return operators;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace

Call::Call(std::string_view entry_point) {
  for (const Pass pass : {Pass::Backward, Pass::Tangent}) {
    if (entry_point.ends_with(kPassSuffixes[static_cast<int>(pass)])) pass_ = pass;
  }
  const std::size_t suffix = kPassSuffixes[static_cast<int>(pass_)].size();
  operator_ = find_operator(entry_point.substr(0, entry_point.size() - suffix));
  if (operator_ == nullptr || !operator_->has(pass_)) {
    throw Error("there is no operator called " + std::string(entry_point));
  }
  arguments_ = operator_->make_call();
}

void Call::set(std::string_view name, double number) {
  const OptionRow& row = table().options[table().find_option(name)];
  if (row.kind != OptionRow::Kind::Real &&
      !(number == std::floor(number) && std::abs(number) <= row.most)) {
    throw ArgumentError(table().operation + ": `" + row.name + "` must be a whole number up to " +
                        to_text(row.most) + ", but is " + to_text(number));
  }
  row.set(table().in(arguments_.get(), row.member), number);
}

std::uint64_t Call::signature(const Context& context) const {
  // FNV-1a, a word at a time.
  auto hash = static_cast<std::uint64_t>(reinterpret_cast<std::uintptr_t>(operator_));
  const auto mix = [&](auto word) {
    hash = (hash ^ static_cast<std::uint64_t>(word)) * 0x100000001b3;
  };
  mix(pass_);
  mix(context.deterministic);
  mix(context.device_index);
  for (const ArrayRow& row : table().arrays) {
    for (const Array* member : {row.member, row.grad_member}) {
      if (member == nullptr) continue;
      const Array& array = *table().in(arguments_.get(), member);
      mix(array.dtype);
      for (int axis = 0; axis < array.shape.rank(); ++axis) mix(array.shape[axis]);
    }
  }
  // Other numbers, such as a step's count, may change with every call.
  for (const OptionRow& row : table().options) {
    if (row.kind <= OptionRow::Kind::Mode || row.size >= 0)
      mix(static_cast<std::int64_t>(row.get(table().in(arguments_.get(), row.member)).value_or(0)));
  }
  return hash;
}

Call::Slot Call::slot(std::string_view name) {
  const std::string_view prefix = kDerivativePrefixes[static_cast<int>(pass_)];
  const bool is_gradient = pass_ != Pass::Forward && name.starts_with(prefix);
  if (is_gradient) name.remove_prefix(prefix.size());
  const ArrayRow& row = table().arrays[table().find_array(name)];
  if (is_gradient && row.grad_member == nullptr) {
    throw Error(table().operation + " has no gradient for `" + row.name + "`");
  }
  return {row, table().in(arguments_.get(), is_gradient ? row.grad_member : row.member)};
}

Array Call::expected(const Slot& slot, const Checks& check) const {
  const Array* const value = table().in(arguments_.get(), slot.row.member);
  const bool is_input = slot.row.role == ArrayRow::Role::Input;
  if (pass_ != Pass::Backward && !is_input) return check.expected(slot.row);
  if (is_input && slot.array != value && *value) return *value;
  throw Error(table().operation + " cannot make `" + slot.row.name + "` or its gradient here");
}

}  // namespace backlit::bindings
