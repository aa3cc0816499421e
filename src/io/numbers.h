// Real numbers as the programs that write model files print them, whatever our own locale is.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace backlit::io {

/// Spaces, tabs and line breaks, and the NULs and DOS end marks with which files are padded.
constexpr bool is_space(char c) {
  return c <= ' ' && (c == ' ' || (c >= '\t' && c <= '\r') || c == '\0' || c == '\x1a');
}

/// Takes the first word off `text`. It is empty if only space is left.
constexpr std::string_view take_word(std::string_view& text) {
  std::size_t start = 0;
  while (start < text.size() && is_space(text[start])) ++start;
  std::size_t end = start;
  while (end < text.size() && !is_space(text[end])) ++end;
  const std::string_view word = text.substr(start, end - start);
  text.remove_prefix(end);
  return word;
}

/// The start of a word in quotes, as ASCII, for a message.
std::string quoted(std::string_view word);

/// Reads the numbers of one file. Beside C's spellings it knows Microsoft's `1.#QNAN`, `-1.#IND`
/// and `1.#INF`, and decimal commas. Throws `std::invalid_argument` for any other word, and for a
/// file that has both commas and points, where a comma could be grouping thousands.
class NumberReader {
 public:
  double operator()(std::string_view word);

 private:
  std::optional<double> parse_unusual(std::string_view word);

  bool has_points_ = false;
  std::string first_with_comma_;
};

/// All the words of a text as numbers.
std::vector<double> parse_numbers(std::string_view text);

}  // namespace backlit::io
