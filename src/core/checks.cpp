#include "core/checks.h"

#include <algorithm>
#include <charconv>

namespace backlit {
namespace {

constexpr std::string_view kLeading = "...";

/// Removes and returns what comes before the first of the `separators`.
std::string_view take(std::string_view& text, std::string_view separators) {
  const std::string_view head = text.substr(0, text.find_first_of(separators));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

std::string quoted(std::string_view name) { return "`" + std::string(name) + "`"; }

std::string to_string(Dtypes dtypes) {
  std::string text;
  for (auto code = static_cast<int>(Dtype::Bool); code <= static_cast<int>(Dtype::Float64);
       ++code) {
    const auto dtype = static_cast<Dtype>(code);
    if (dtypes.has(dtype)) text += (text.empty() ? "" : " or ") + std::string(name_of(dtype));
  }
  return text;
}

}  // namespace

const char* name_of(Dtype dtype) {
  constexpr std::array kNames{"none",    "bool",     "uint8",   "int32",  "int64",
                              "float16", "bfloat16", "float32", "float64"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

std::size_t size_of(Dtype dtype) {
  constexpr std::array<std::size_t, 9> kSizes{0, 1, 1, 4, 8, 2, 2, 4, 8};
  return kSizes.at(static_cast<std::size_t>(dtype));
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (int axis = 0; axis < shape.rank(); ++axis) {
    text += (axis > 0 ? ", " : "") + std::to_string(shape[axis]);
  }
  return text + "]";
}

void Checks::array(std::string_view name, const Array& array, Dtypes dtypes,
                   std::string_view pattern) {
  if (!array) fail(quoted(name) + " is required, with shape " + describe(pattern, name));
  if (!match(array.shape, pattern, name)) {
    fail(quoted(name) + " must have shape " + describe(pattern, name) + ", but has shape " +
         to_string(array.shape));
  }
  check_dtype(name, array.dtype, dtypes);
  check_alignment(name, array);
}

void Checks::gradient(std::string_view name, const Array& gradient, const Array& value) const {
  if (!gradient) return;
  if (!value) fail(quoted(name) + " is the gradient of an array that was not given");
  if (gradient.dtype != value.dtype || gradient.shape != value.shape) {
    fail(quoted(name) + " must be " + name_of(value.dtype) + " " + to_string(value.shape) +
         ", but is " + name_of(gradient.dtype) + " " + to_string(gradient.shape));
  }
  check_alignment(name, gradient);
}

void Checks::bind(std::string_view size, int64_t value, std::string_view source) {
  if (sizes_.empty()) sizes_.reserve(16);
  sizes_.push_back({size, value, source});
}

void Checks::at_most(std::string_view size, int64_t limit) const {
  if ((*this)[size] <= limit) return;
  const Size& found = *find(size);
  fail(quoted(found.source) + " has " + std::string(size) + " = " + std::to_string(found.value) +
       ", but the limit is " + std::to_string(limit));
}

int64_t Checks::operator[](std::string_view size) const {
  const Size* found = find(size);
  if (found == nullptr) throw std::logic_error("the size " + std::string(size) + " is not bound");
  return found->value;
}

Dtypes Checks::stored() const {
  return real_ == Dtype::Float32 ? Dtypes(real_) | Dtype::Float16 | Dtype::BFloat16 : real_;
}

void Checks::fail(const std::string& message) const {
  throw ArgumentError(std::string(operation_) + ": " + message);
}

const Checks::Size* Checks::find(std::string_view name) const {
  const auto found = std::ranges::find(sizes_, name, &Size::name);
  return found == sizes_.end() ? nullptr : &*found;
}

bool Checks::match_axis(std::string_view token, int64_t value, std::string_view source) {
  while (!token.empty()) {
    const std::string_view choice = take(token, "|");
    int64_t expected = 0;
    if (std::from_chars(choice.data(), choice.data() + choice.size(), expected).ec != std::errc{}) {
      if (find(choice) == nullptr) bind(choice, value, source);
      expected = (*this)[choice];
    }
    if (value == expected) return value >= 0;
  }
  return false;
}

bool Checks::match(const Shape& shape, std::string_view pattern, std::string_view source) {
  const int tokens = pattern.empty() ? 0 : static_cast<int>(std::ranges::count(pattern, ' ')) + 1;
  int axis = 0;
  if (pattern.starts_with(kLeading)) {
    if (shape.rank() < tokens - 1) return false;
    take(pattern, " ");
    Shape leading;
    while (axis < shape.rank() - (tokens - 1)) leading.append(shape[axis++]);
    if (find(kLeading) == nullptr) {
      leading_ = leading;
      bind(kLeading, leading.count(), source);
    }
    if (leading != leading_) return false;
  } else if (shape.rank() != tokens) {
    return false;
  }
  for (; axis < shape.rank(); ++axis) {
    if (!match_axis(take(pattern, " "), shape[axis], source)) return false;
  }
  return true;
}

void Checks::check_dtype(std::string_view name, Dtype dtype, Dtypes dtypes) {
  const bool follows_real = real_ != Dtype::None && (dtypes == kReal || dtypes == stored());
  if (dtypes == kReal && follows_real) dtypes = real_;
  if (!dtypes.has(dtype)) {
    fail(quoted(name) + " must be " + to_string(dtypes) +
         (follows_real ? ", to go with " + quoted(real_source_) : "") + ", but is " +
         name_of(dtype));
  }
  if (dtypes == kReal) {
    real_ = dtype;
    real_source_ = name;
  }
}

void Checks::check_alignment(std::string_view name, const Array& array) const {
  if (needs_alignment_ && reinterpret_cast<std::uintptr_t>(array.data) % 16 != 0) {
    fail(quoted(name) + " must be aligned to 16 bytes on a CUDA device");
  }
}

// Such as "[N or 1, V, C] where N = 2 from `barycentrics`".
std::string Checks::describe(std::string_view pattern, std::string_view name) const {
  std::string text = "[";
  for (const char c : pattern) text += c == ' ' ? ", " : c == '|' ? " or " : std::string(1, c);
  text += "]";

  const char* lead = " where ";
  while (!pattern.empty()) {
    const Size* size = find(take(pattern, " |"));
    if (size == nullptr || size->source == name) continue;
    text += lead + std::string(size->name) + " = " +
            (size->name == kLeading ? to_string(leading_) : std::to_string(size->value)) +
            " from " + quoted(size->source);
    lead = ", ";
  }
  return text;
}

}  // namespace backlit
