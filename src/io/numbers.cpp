#include "io/numbers.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <memory>
#include <stdexcept>

namespace backlit::io {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr auto kNowhere = std::string_view::npos;

std::optional<double> parse_standard(std::string_view word) {
  double value = 0;
  const char* const end = std::to_address(word.end());
  const auto [stop, error] = std::from_chars(std::to_address(word.begin()), end, value);
  if (stop != end || error == std::errc::invalid_argument) return std::nullopt;
  if (error != std::errc::result_out_of_range) return value;
  if (word.find("e-") != kNowhere || word.find("E-") != kNowhere) return 0.0;
  return word.starts_with('-') ? -kInfinity : kInfinity;
}

}  // namespace

std::string quoted(std::string_view word) {
  std::string text(word.substr(0, 20));
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~'; }, '?');
  return "'" + text + "'";
}

double NumberReader::operator()(std::string_view word) {
  std::optional<double> value = parse_standard(word);
  if (value) {
    has_points_ = has_points_ || word.find('.') != kNowhere;
  } else {
    value = parse_unusual(word);
  }
  if (!value) throw std::invalid_argument("has the word " + quoted(word) + " in place of a number");
  if (has_points_ && !first_with_comma_.empty()) {
    throw std::invalid_argument("has decimal points, but also a comma in the number " +
                                quoted(first_with_comma_));
  }
  return *value;
}

std::optional<double> NumberReader::parse_unusual(std::string_view word) {
  if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
  const bool negative = word.starts_with('-');
  const std::string_view magnitude = word.substr(negative ? 1 : 0);
  if (magnitude.starts_with("1.#INF")) return negative ? -kInfinity : kInfinity;
  // Printed to few digits, Microsoft's spellings are rounded too: `1.#J`, `1.#R`, `1.$`.
  if (magnitude.starts_with("1.#") || magnitude == "1.$" || magnitude == "NaNQ") {
    return std::numeric_limits<double>::quiet_NaN();
  }
  const std::size_t comma = word.find(',');
  if (comma == kNowhere) return parse_standard(word);
  if (first_with_comma_.empty()) first_with_comma_ = word;
  std::string pointed(word);
  pointed[comma] = '.';
  return parse_standard(pointed);
}

std::vector<double> parse_numbers(std::string_view text) {
  NumberReader number;
  std::vector<double> values;
  for (auto word = take_word(text); !word.empty(); word = take_word(text)) {
    values.push_back(number(word));
  }
  return values;
}

}  // namespace backlit::io
