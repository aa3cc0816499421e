#include "arguments.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

namespace backlit::bindings {
namespace {

constinit const Registration* last_registration = nullptr;

}  // namespace

MutableArray Arguments::operator[](std::string_view name) const {
  const auto found = std::ranges::find(arrays_, name, &Named<MutableArray>::name);
  return found == arrays_.end() ? MutableArray() : found->value;
}

std::vector<MutableArray> Arguments::mutable_list(std::string_view name, int count) const {
  std::vector<MutableArray> arrays;
  for (int i = 0; i != count; ++i) {
    const MutableArray array = (*this)[std::string(name) + "." + std::to_string(i)];
    if (count < 0 && !array) break;
    arrays.push_back(array);
  }
  return arrays;
}

std::vector<Array> Arguments::list(std::string_view name, int count) const {
  const std::vector<MutableArray> arrays = mutable_list(name, count);
  return {arrays.begin(), arrays.end()};
}

double Arguments::real(std::string_view name) const {
  const auto found = std::ranges::find(numbers_, name, &Named<double>::name);
  if (found == numbers_.end()) throw Error("the option " + std::string(name) + " was not passed");
  return found->value;
}

int Arguments::integer(std::string_view name) const {
  const double value = real(name);
  if (!(value >= std::numeric_limits<int>::min() && value <= std::numeric_limits<int>::max())) {
    throw ArgumentError("`" + std::string(name) + "` must fit in 32 bits, but is " +
                        std::to_string(value));
  }
  return static_cast<int>(value);
}

Registration::Registration(std::span<const EntryPoint> entry_points) noexcept
    : entry_points(entry_points), next(std::exchange(last_registration, this)) {}

const EntryPoint& find_entry_point(std::string_view name) {
  for (const Registration* family = last_registration; family != nullptr; family = family->next) {
    const auto found = std::ranges::find(family->entry_points, name, &EntryPoint::name);
    if (found != family->entry_points.end()) return *found;
  }
  throw Error("there is no operator called " + std::string(name));
}

}  // namespace backlit::bindings
