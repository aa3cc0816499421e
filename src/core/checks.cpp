#include "core/checks.h"

#include <algorithm>
#include <cctype>

namespace backlit {
namespace {

using Role = ArrayRow::Role;

/// Leaves out the digits that tell the members of a list apart.
std::string unnumbered(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '.' && i + 1 < text.size() && std::isdigit(text[i + 1]) != 0) ++i;
    else plain += text[i];
  }
  return plain;
}

/// Such as "[N or 1, V, C]".
std::string to_string(const Pattern& pattern) {
  std::string text = "[";
  for (const char c : unnumbered(pattern.text)) {
    text += c == ' ' ? ", " : c == '|' ? " or " : c == '=' ? " = " : std::string(1, c);
  }
  return text + "]";
}

std::string to_string(Dtypes dtypes) {
  std::string text;
  for (int code = 0; code <= static_cast<int>(Dtype::Float64); ++code) {
    const auto dtype = static_cast<Dtype>(code);
    if (dtypes.has(dtype)) text += (text.empty() ? "" : " or ") + std::string(name_of(dtype));
  }
  return text;
}

}  // namespace

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (int axis = 0; axis < shape.rank(); ++axis) {
    text += (axis > 0 ? ", " : "") + std::to_string(shape[axis]);
  }
  return text + "]";
}

std::string Checks::Name::quoted() const {
  return (is_gradient ? "`grad_" : "`") + unnumbered(*of) + "`";
}

Checks::Checks(const Table& table, Pass pass, void* call, const Context& context)
    : table_(table),
      pass_(pass),
      call_(call),
      needs_alignment_(context.device == Device::Cuda),
      sizes_(table.sizes.size()) {
  check_options();
  const auto is_given = [&](int row) { return static_cast<bool>(array(table.arrays[row].member)); };
  for (const ArrayRow& row : table.arrays) {
    if (row.role != Role::Input) continue;
    const bool required = !row.is_optional || (row.needed_by >= 0 && is_given(row.needed_by)) ||
                          (row.stands_in_for >= 0 && !is_given(row.stands_in_for));
    check_array(row, {&row.name}, array(row.member), required);
  }
  for (const LimitRow& limit : table.limits) check_limit(limit);
}

Array Checks::expected(const ArrayRow& output) const {
  const Pattern& pattern = table_.shapes_of(output, call_).front();
  Shape shape = pattern.leading ? leading_ : Shape{};
  for (const auto& [size, choices] : pattern.axes) {
    shape.append(size >= 0 ? value_of(size) : value_of(choices.front()));
  }
  if (output.dtype_source >= 0) {
    return {nullptr, array(table_.arrays[output.dtype_source].member).dtype, shape};
  }
  return {nullptr, output.dtypes == kReal ? real_ : output.dtypes.first(), shape};
}

void Checks::check_results() {
  const auto has_incoming_gradient = [](const ArrayRow& row) {
    return row.role != Role::Input && row.grad_member != nullptr;
  };
  for (const ArrayRow& row : table_.arrays) {
    if (row.role != Role::Input && (pass_ == Pass::Forward || row.is_saved)) {
      const bool needed = pass_ != Pass::Forward && row.role == Role::Residual;
      check_array(row, {&row.name}, array(row.member), needed || !row.is_optional);
    }
    if (pass_ == Pass::Forward || row.grad_member == nullptr) continue;
    const Array& gradient = array(row.grad_member);
    if (row.role == Role::Input && pass_ == Pass::Tangent && array(row.member) && !gradient) {
      fail(Name{&row.name}.quoted() + " needs a tangent");
    }
    if (row.role != Role::Input) {
      const bool required =
          !gradient && std::ranges::count_if(table_.arrays, has_incoming_gradient) == 1;
      check_array(row, {&row.name, true}, gradient, required);
    }
    if (gradient && (row.role == Role::Input || row.is_saved)) check_gradient(row);
  }
}

void Checks::at_most(std::string_view size, int64_t most) const {
  check_limit({table_.find_size(size), most});
}

void Checks::fail(const std::string& message) const {
  throw ArgumentError(table_.operation + std::string(kPassSuffixes[static_cast<int>(pass_)]) +
                      ": " + message);
}

void Checks::check_options() {
  for (const OptionRow& row : table_.options) {
    const std::optional<double> value = row.get(table_.in(call_, row.member));
    if (!value) continue;
    if (row.is_valid && !row.is_valid(*value)) {
      fail("`" + row.name + "` must be " + row.expectation + ", but is " + to_text(*value));
    }
    if (row.size >= 0) sizes_[row.size] = {static_cast<int64_t>(*value), {&row.name}};
  }
}

void Checks::check_array(const ArrayRow& row, Name name, const Array& array, bool required) {
  if (!array) {
    if (!required) return;
    const std::string lack = row.needed_by < 0 ? name.quoted() + " is required"
                                               : Name{&table_.arrays[row.needed_by].name}.quoted() +
                                                     " needs " + name.quoted();
    fail(lack + ", with shape " + describe(row, name, array));
  }
  const Pattern* const pattern = of_rank(table_.shapes_of(row, call_), array.shape.rank());
  if (pattern == nullptr || !match(*pattern, array.shape, name)) {
    fail(name.quoted() + " must have shape " + describe(row, name, array) + ", but has shape " +
         to_string(array.shape));
  }
  check_dtype(row, name, array.dtype);
  check_alignment(name, array);
}

void Checks::check_dtype(const ArrayRow& row, Name name, Dtype dtype) {
  Dtypes allowed = row.dtypes;
  Name source;
  if (row.dtype_source >= 0 && array(table_.arrays[row.dtype_source].member)) {
    const ArrayRow& other = table_.arrays[row.dtype_source];
    allowed = array(other.member).dtype;
    source = {&other.name};
  } else if (real_ != Dtype::None && (allowed == kReal || allowed == kStored)) {
    const bool may_be_half = allowed == kStored && real_ == Dtype::Float32;
    allowed = may_be_half ? Dtypes(real_) | Dtype::Float16 | Dtype::BFloat16 : real_;
    source = real_source_;
  }
  if (!allowed.has(dtype)) {
    fail(name.quoted() + " must be " + to_string(allowed) +
         (source.of != nullptr ? ", to go with " + source.quoted() : "") + ", but is " +
         name_of(dtype));
  }
  if (allowed == kReal) {
    real_ = dtype;
    real_source_ = name;
  }
}

void Checks::check_gradient(const ArrayRow& row) const {
  const Name name{&row.name, true};
  const Array& value = array(row.member);
  const Array& gradient = array(row.grad_member);
  if (!value) fail(name.quoted() + " is the gradient of an array that was not given");
  if (gradient.dtype != value.dtype || gradient.shape != value.shape) {
    fail(name.quoted() + " must be " + name_of(value.dtype) + " " + to_string(value.shape) +
         ", but is " + name_of(gradient.dtype) + " " + to_string(gradient.shape));
  }
  check_alignment(name, gradient);
}

void Checks::check_alignment(Name name, const Array& array) const {
  if (needs_alignment_ && reinterpret_cast<std::uintptr_t>(array.data) % 16 != 0) {
    fail(name.quoted() + " must be aligned to 16 bytes on a CUDA device");
  }
}

void Checks::check_limit(const LimitRow& limit) const {
  const Name source = source_of(limit.size);  // The sizes of an absent array have none.
  if (source.of == nullptr || value_of(limit.size) <= limit.most) return;
  fail(source.quoted() + " has " + unnumbered(table_.sizes[limit.size].name) + " = " +
       std::to_string(value_of(limit.size)) + ", but the limit is " + std::to_string(limit.most));
}

bool Checks::match(const Pattern& pattern, const Shape& shape, Name source) {
  int axis = 0;
  if (pattern.leading) {
    Shape leading;
    while (axis < shape.rank() - std::ssize(pattern.axes)) leading.append(shape[axis++]);
    if (sizes_[Table::kLeading].source.of == nullptr) {
      leading_ = leading;
      sizes_[Table::kLeading] = {leading.count(), source};
    }
    if (leading != leading_) return false;
  }
  for (const auto& [size, choices] : pattern.axes) {
    const int64_t value = shape[axis++];
    if (size >= 0 && sizes_[size].source.of == nullptr) sizes_[size] = {value, source};
    if (value < 0 || (size >= 0 && value != sizes_[size].value)) return false;
    const auto is_met = [&](const Formula& choice) { return value == value_of(choice); };
    if (!choices.empty() && std::ranges::none_of(choices, is_met)) return false;
  }
  return true;
}

int64_t Checks::value_of(int size) const {
  if (sizes_[size].source.of != nullptr) return sizes_[size].value;
  const auto& [name, formula] = table_.sizes[size];
  if (!formula) fail("none of the arguments gives the size " + name);
  return value_of(*formula);
}

int64_t Checks::value_of(const Formula& formula) const {
  return formula.evaluate<int64_t>([&](int size) { return value_of(size); });
}

Checks::Name Checks::source_of(int size) const {
  if (size < 0) return {};
  const std::optional<Formula>& formula = table_.sizes[size].formula;
  const bool derived = sizes_[size].source.of == nullptr && formula;
  return derived ? source_of(formula->first_size()) : sizes_[size].source;
}

// Such as "[N or 1, V, C] where N = 2 from `barycentrics`".
std::string Checks::describe(const ArrayRow& row, Name name, const Array& given) const {
  const std::vector<Pattern>& patterns = table_.shapes_of(row, call_);
  const Pattern* const meant = given ? of_rank(patterns, given.shape.rank()) : nullptr;
  std::string text;
  std::vector<int> mentioned;
  for (const Pattern& pattern : patterns) {
    if (meant != nullptr && meant != &pattern) continue;
    text += (text.empty() ? "" : " or ") + to_string(pattern);
    if (pattern.leading) mentioned.push_back(Table::kLeading);
    for (const auto& [size, choices] : pattern.axes) {
      mentioned.push_back(size);
      for (const Formula& choice : choices) mentioned.push_back(choice.first_size());
    }
  }

  const char* lead = " where ";
  for (auto size = mentioned.begin(); size != mentioned.end(); ++size) {
    const Name source = source_of(*size);
    const bool is_repeat = std::find(mentioned.begin(), size, *size) != size;
    if (source.of == nullptr || source.of == name.of || is_repeat) continue;
    text += lead + unnumbered(table_.sizes[*size].name) + " = " +
            (*size == Table::kLeading ? to_string(leading_) : std::to_string(value_of(*size))) +
            " from " + source.quoted();
    lead = ", ";
  }
  return text;
}

}  // namespace backlit
