#include "io/obj.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <memory>
#include <stdexcept>
#include <unordered_map>

#include "io/numbers.h"

namespace backlit::io {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr std::size_t kMostSkipped = 64;

constexpr auto is_line_break = [](char c) { return c == '\n' || c == '\r'; };

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

/// A `#` starts a comment, but for the one in Microsoft's `1.#INF`.
std::string_view without_comment(std::string_view text) {
  std::size_t mark = text.find('#');
  while (mark != std::string_view::npos && text.substr(0, mark).ends_with("1.")) {
    mark = text.find('#', mark + 1);
  }
  return text.substr(0, mark);
}

/// Takes the text before `separator` off the front, and the separator with it.
std::string_view take_until(std::string_view& text, char separator) {
  const auto length = std::ranges::find(text, separator) - text.begin();
  const std::string_view taken = text.substr(0, length);
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

/// Takes a line off the front, whether it ends in LF, CR or both.
std::string_view take_line(std::string_view& text) {
  const auto length = std::ranges::find_if(text, is_line_break) - text.begin();
  const std::string_view line = text.substr(0, length);
  text.remove_prefix(length);
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

/// Indices count from 1, or backwards from the last of the `count` rows so far.
int32_t row_or_none(std::string_view index, std::size_t count) {
  if (index.starts_with('+')) index.remove_prefix(1);
  int32_t value = 0;
  const char* const end = std::to_address(index.end());
  const bool whole = std::from_chars(std::to_address(index.begin()), end, value).ptr == end;
  const int64_t row = value < 0 ? static_cast<int64_t>(count) + value : value - 1;
  return whole && row >= 0 ? static_cast<int32_t>(row) : -1;
}

int32_t row_of(std::string_view index, std::size_t count) {
  const int32_t row = row_or_none(index, count);
  if (row < 0) throw std::invalid_argument("the index " + quoted(index) + " names nothing");
  return row;
}

class Parser {
 public:
  explicit Parser(bool number_blanks) : number_blanks_(number_blanks) {}

  /// `closed` says that a line break follows, so that the statement has not been cut short.
  void add(std::string_view statement, bool closed) {
    std::string keyword(take_word(statement));
    for (char& c : keyword) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    const std::string_view key = keyword;
    bool taken = true;
    if (key == "v") {
      taken = add_vertex(without_comment(statement));
    } else if (key == "vt") {
      taken = add_uv(without_comment(statement));
    } else if (key == "vn") {
      add_normal(without_comment(statement));
    } else if (key == "f" || key == "fo") {
      taken = add_face(without_comment(statement), closed);
    } else if (key == "usemtl") {
      material_name_ = trimmed(statement);
      material_ = -1;
    } else if (key == "mtllib") {
      obj_.libraries.emplace_back(trimmed(statement));
    } else {
      taken = key.empty() || key.starts_with('#');
    }
    if (!taken && obj_.skipped.size() < kMostSkipped &&
        std::ranges::find(obj_.skipped, key) == obj_.skipped.end()) {
      obj_.skipped.push_back(keyword);
    }
  }

  Obj finish() && {
    if (!obj_.colors.empty()) obj_.colors.resize(obj_.positions.size(), kNan);
    return std::move(obj_);
  }

 private:
  /// Fills `numbers_` as far as it goes, and counts them all.
  std::size_t read_numbers(std::string_view text) {
    numbers_.fill(kNan);
    std::size_t count = 0;
    for (auto word = take_word(text); !word.empty(); word = take_word(text), ++count) {
      numbers_[std::min(count, numbers_.size() - 1)] = number_(word);
    }
    return count;
  }

  /// x, y and z may be followed by a weight, or by a colour with or without its opacity.
  bool add_vertex(std::string_view text) {
    const std::size_t count = read_numbers(text);
    if (count == 0 && !number_blanks_) return false;
    if (count == 1 || count == 2 || count == 5 || count > 7) {
      throw std::invalid_argument("a vertex has " + std::to_string(count) + " numbers");
    }
    if (count >= 6) {
      obj_.colors.resize(obj_.positions.size(), kNan);
      obj_.colors.insert(obj_.colors.end(), &numbers_[3], &numbers_[6]);
    }
    for (int axis = 0; axis < 3; ++axis) obj_.positions.push_back(numbers_[axis]);
    return true;
  }

  bool add_uv(std::string_view text) {
    const std::size_t count = read_numbers(text);
    if (count == 0 && !number_blanks_) return false;
    if (count > 3) {
      throw std::invalid_argument("a texture coordinate has " + std::to_string(count) + " numbers");
    }
    obj_.uv.push_back(numbers_[0]);
    obj_.uv.push_back(count == 1 ? 0 : numbers_[1]);
    return true;
  }

  /// Normals can be made again, so a bad one is no reason to refuse a file.
  void add_normal(std::string_view text) {
    try {
      read_numbers(text);
    } catch (const std::invalid_argument&) {
      numbers_.fill(kNan);
    }
    for (int axis = 0; axis < 3; ++axis) obj_.normals.push_back(numbers_[axis]);
  }

  /// A corner is `vertex/uv/normal`. Some exporters write 0 for a uv that they lack.
  bool add_face(std::string_view text, bool closed) {
    const std::size_t first = obj_.corner_vertices.size();
    for (auto word = take_word(text); !word.empty(); word = take_word(text)) {
      obj_.corner_vertices.push_back(row_of(take_until(word, '/'), obj_.positions.size() / 3));
      const std::string_view uv = take_until(word, '/');
      obj_.corner_uvs.push_back(uv.empty() || uv == "0" ? -1 : row_of(uv, obj_.uv.size() / 2));
      obj_.corner_normals.push_back(row_or_none(word, obj_.normals.size() / 3));
    }
    const std::size_t size = obj_.corner_vertices.size() - first;
    if (size < 3) {
      if (!closed) throw std::invalid_argument("a face has " + std::to_string(size) + " corners");
      obj_.corner_vertices.resize(first);
      obj_.corner_uvs.resize(first);
      obj_.corner_normals.resize(first);
      return false;
    }
    if (material_ < 0) {
      const auto [entry, is_new] =
          material_rows_.try_emplace(material_name_, obj_.materials.size());
      if (is_new) obj_.materials.push_back(material_name_);
      material_ = entry->second;
    }
    obj_.face_sizes.push_back(static_cast<int32_t>(size));
    obj_.face_materials.push_back(material_);
    return true;
  }

  Obj obj_;
  bool number_blanks_;
  NumberReader number_;
  std::array<double, 7> numbers_{};
  std::string material_name_;
  int32_t material_ = -1;  // Until a face needs the name's row.
  std::unordered_map<std::string, int32_t> material_rows_;
};

}  // namespace

Obj parse_obj(std::string_view text, bool number_blanks) {
  Parser parser(number_blanks);
  const bool ends_closed = !text.empty() && is_line_break(text.back());
  std::string continued;  // The lines so far of a statement whose lines end in backslashes.
  for (int64_t number = 1; !text.empty(); ++number) {
    std::string_view line = trimmed(take_line(text));
    const std::string_view code = trimmed(without_comment(line));
    const bool continues = code.ends_with('\\');
    if (continues) line = code.substr(0, code.size() - 1);
    if (continues || !continued.empty()) line = continued.append(" ").append(line);
    if (continues && !text.empty()) continue;
    try {
      parser.add(line, ends_closed || !text.empty());
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument("line " + std::to_string(number) + ": " + error.what());
    }
    continued.clear();
  }
  return std::move(parser).finish();
}

}  // namespace backlit::io
