#include "core/table.h"

#include <algorithm>
#include <charconv>
#include <sstream>

namespace backlit {
namespace {

/// Removes and returns what comes before the first `separator`.
std::string_view take(std::string_view& text, std::string_view separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + separator.size()));
  return head;
}

template <class Row>
int find(const Table& table, const std::vector<Row>& rows, const char* what,
         std::string_view name) {
  const auto found = std::ranges::find(rows, name, &Row::name);
  if (found != rows.end()) return static_cast<int>(found - rows.begin());
  std::string message = table.operation + " has no " + what + " `" + std::string(name) + "`";
  for (const Row& row : rows) message += (&row == rows.data() ? ", only " : ", ") + row.name;
  throw Error(message);
}

}  // namespace

std::string to_text(double number) {
  std::ostringstream text;
  text.precision(12);
  text << number;
  return text.str();
}

const Pattern* of_rank(const std::vector<Pattern>& patterns, int rank) {
  const auto found = std::ranges::find_if(patterns, [&](const Pattern& pattern) {
    return pattern.leading ? rank >= std::ssize(pattern.axes) : rank == std::ssize(pattern.axes);
  });
  return found == patterns.end() ? nullptr : &*found;
}

ArrayRow& ArrayRow::optional() {
  is_optional = true;
  return *this;
}

ArrayRow& ArrayRow::saved() {
  is_saved = true;
  return *this;
}

ArrayRow& ArrayRow::gradient(const Array& grad) {
  grad_member = &grad;
  return *this;
}

ArrayRow& ArrayRow::required_with(std::string_view input) {
  needed_by = table->find_array(input);
  return optional();
}

ArrayRow& ArrayRow::required_without(std::string_view input) {
  stands_in_for = table->find_array(input);
  return optional();
}

ArrayRow& ArrayRow::dtype_of(std::string_view input) {
  dtype_source = table->find_array(input);
  return *this;
}

OptionRow& OptionRow::must_be(std::string expected, std::function<bool(double)> holds) {
  expectation = std::move(expected);
  is_valid = std::move(holds);
  return *this;
}

OptionRow& OptionRow::between(double least, double most) {
  return must_be("from " + to_text(least) + " to " + to_text(most),
                 [=](double value) { return value >= least && value <= most; });
}

OptionRow& OptionRow::binds(std::string_view bound) {
  size = table->add_size(bound);
  return is_valid ? *this : must_be("at least 0", [](double value) { return value >= 0; });
}

ArrayRow& Table::input(std::string name, const Array& member, Dtypes dtypes,
                       std::string_view shape) {
  arrays.push_back({this, std::move(name), ArrayRow::Role::Input, &member, dtypes, parse(shape)});
  return arrays.back();
}

ArrayRow& Table::output(std::string name, const Array& member, Dtypes dtypes,
                        std::string_view shape) {
  arrays.push_back({this, std::move(name), ArrayRow::Role::Output, &member, dtypes, parse(shape)});
  return arrays.back();
}

ArrayRow& Table::residual(std::string name, const Array& member, Dtypes dtypes,
                          std::string_view shape) {
  ArrayRow& row = output(std::move(name), member, dtypes, shape);
  row.role = ArrayRow::Role::Residual;
  return row.optional().saved();
}

void Table::size(std::string_view name, const Formula& formula) {
  sizes[add_size(name)].formula = formula;
}

void Table::limit(std::string_view size, int64_t most) {
  limits.push_back({find_size(size), most});
}

int Table::find_array(std::string_view name) const { return find(*this, arrays, "array", name); }
int Table::find_option(std::string_view name) const { return find(*this, options, "option", name); }
int Table::find_size(std::string_view name) const { return find(*this, sizes, "size", name); }

const std::vector<Pattern>& Table::shapes_of(const ArrayRow& row, void* call) const {
  if (row.other_option < 0) return row.shapes;
  const OptionRow& option = options[row.other_option];
  return option.get(in(call, option.member)) == row.other_value ? row.other_shapes : row.shapes;
}

int Table::add_size(std::string_view name) {
  if (std::ranges::count(sizes, name, &SizeRow::name) == 0) sizes.push_back({std::string(name)});
  return find_size(name);
}

Pattern::Axis Table::parse_axis(std::string_view text) {
  const auto number_in = [](std::string_view word) -> std::optional<Formula> {
    int64_t number = 0;
    if (std::from_chars(word.data(), word.data() + word.size(), number).ec != std::errc{})
      return {};
    return number;
  };
  Pattern::Axis axis;
  if (text.find('=') != std::string_view::npos) {
    axis.size = add_size(take(text, "="));
  } else if (text.find('|') == std::string_view::npos && !number_in(text)) {
    const int size = add_size(text);
    if (!sizes[size].formula) return {.size = size};
  }
  while (!text.empty()) {
    const std::string_view choice = take(text, "|");
    const std::optional<Formula> number = number_in(choice);
    axis.choices.push_back(number ? *number : (*this)[choice]);
  }
  return axis;
}

std::vector<Pattern> Table::parse(std::string_view shapes) {
  std::vector<Pattern> patterns;
  do {
    std::string_view text = take(shapes, " or ");
    Pattern pattern{std::string(text), text.starts_with(sizes[kLeading].name)};
    if (pattern.leading) take(text, " ");
    while (!text.empty()) pattern.axes.push_back(parse_axis(take(text, " ")));
    patterns.push_back(std::move(pattern));
  } while (!shapes.empty());
  return patterns;
}

}  // namespace backlit
