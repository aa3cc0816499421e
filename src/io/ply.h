// The records of a PLY element that has lists. Each starts where the last one ends, so they can
// only be walked in turn.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace backlit::io {

struct PlyProperty {
  int value_bytes;
  /// The type of a list's length, as NumPy's 'i', 'u' or 'f' and a size, which is 0 if no list.
  char length_kind;
  int length_bytes;
};

/// One property of all records.
struct PlyColumn {
  std::vector<int64_t> lengths;  ///< empty if it is no list
  std::vector<uint8_t> values;   ///< end to end, as they were stored
};

/// Takes `count` records off the front of `data`, whose byte order is ours unless `swapped`.
/// Throws `std::invalid_argument` if they run past its end.
std::vector<PlyColumn> take_ply_records(std::string_view& data, int64_t count,
                                        std::span<const PlyProperty> properties, bool swapped);

}  // namespace backlit::io
