#include "io/ply.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <stdexcept>

namespace backlit::io {
namespace {

std::string_view take_bytes(std::string_view& data, double count) {
  if (!(count >= 0 && count <= static_cast<double>(data.size()))) {
    throw std::invalid_argument("runs past its end");
  }
  const std::string_view taken = data.substr(0, static_cast<std::size_t>(count));
  data.remove_prefix(taken.size());
  return taken;
}

template <class Number>
double load(std::string_view stored, bool swapped) {
  std::array<char, sizeof(Number)> bytes{};
  stored.copy(bytes.data(), bytes.size());
  if (swapped) std::ranges::reverse(bytes);
  Number value{};
  std::memcpy(&value, bytes.data(), bytes.size());
  return static_cast<double>(value);
}

double take_length(std::string_view& data, const PlyProperty& property, bool swapped) {
  const std::string_view stored = take_bytes(data, property.length_bytes);
  const bool real = property.length_kind == 'f';
  const bool is_signed = property.length_kind == 'i';
  switch (property.length_bytes) {
    case 1:
      return is_signed ? load<int8_t>(stored, swapped) : load<uint8_t>(stored, swapped);
    case 2:
      return is_signed ? load<int16_t>(stored, swapped) : load<uint16_t>(stored, swapped);
    case 4:  // No list is long enough for the sign of a wider length to matter.
      return real ? load<float>(stored, swapped) : load<int32_t>(stored, swapped);
    default:
      return real ? load<double>(stored, swapped) : load<int64_t>(stored, swapped);
  }
}

}  // namespace

std::vector<PlyColumn> take_ply_records(std::string_view& data, int64_t count,
                                        std::span<const PlyProperty> properties, bool swapped) {
  std::vector<PlyColumn> columns(properties.size());
  for (int64_t record = 0; record < count; ++record) {
    for (std::size_t i = 0; i < properties.size(); ++i) {
      const bool is_list = properties[i].length_bytes != 0;
      const double length = is_list ? take_length(data, properties[i], swapped) : 1;
      if (length != std::floor(length)) {
        throw std::invalid_argument("has a list whose length is not whole");
      }
      const std::string_view values = take_bytes(data, length * properties[i].value_bytes);
      const auto* const first = reinterpret_cast<const uint8_t*>(values.data());
      columns[i].values.insert(columns[i].values.end(), first, first + values.size());
      if (is_list) columns[i].lengths.push_back(static_cast<int64_t>(length));
    }
  }
  return columns;
}

}  // namespace backlit::io
