// libFuzzer's entry to the parsers in src/io, which must read any bytes or throw invalid_argument.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "io/numbers.h"
#include "io/obj.h"
#include "io/ply.h"
#include "io/polygons.h"

namespace {

using namespace backlit::io;

void read_obj(std::string_view text, bool number_blanks) {
  const Obj obj = parse_obj(text, number_blanks);
  const auto is_a_row = [&](int32_t row) {
    return row >= 0 && row < std::ssize(obj.positions) / 3;
  };
  if (!std::all_of(obj.corner_vertices.begin(), obj.corner_vertices.end(), is_a_row)) return;
  const std::vector<float> positions(obj.positions.begin(), obj.positions.end());
  const auto corners = triangulate(obj.face_sizes, obj.corner_vertices, positions);
  if (corners.size() != 3 * (obj.corner_vertices.size() - 2 * obj.face_sizes.size()))
    throw std::logic_error("a face of n corners has n - 2 triangles");
}

/// The first four bytes give the number of records and three properties.
void read_ply(std::string_view data, bool swapped) {
  if (data.size() < 4) return;
  std::vector<PlyProperty> properties;
  for (const uint8_t bits : data.substr(1, 3)) {
    const char kind = "\0iuf"[bits >> 2 & 3];
    const int length_bytes = kind == 'f' ? 4 << (bits >> 4 & 1) : 1 << (bits >> 4 & 3);
    properties.push_back({1 << (bits & 3), kind, kind != 0 ? length_bytes : 0});
  }
  const auto count = static_cast<uint8_t>(data[0]);
  data.remove_prefix(4);
  take_ply_records(data, count, properties, swapped);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  if (size == 0) return 0;
  const std::string_view data(bytes + 1, size - 1);
  const bool flag = (bytes[0] & 1) != 0;
  try {
    if ((bytes[0] & 2) == 0) read_obj(data, flag);
    else if ((bytes[0] & 4) == 0) read_ply(data, flag);
    else parse_numbers(data);
  } catch (const std::invalid_argument&) {
    return 0;
  }
  return 0;
}
