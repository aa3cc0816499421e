// Each chart in turn, the largest first, takes the lowest free place in a strip of texels, at the
// best of several angles. Charts are kept as a span of texels in each row, and the strip as each
// row's free spans, so small charts fill the gaps between large ones.
#include "remesh/pack.h"

#include <algorithm>
#include <utility>

#include "core/parallel.h"

namespace backlit::remesh {
namespace {

// About the share of a strip that padded charts fill, which makes the atlas about square.
constexpr double kExpectedFill = 0.75;
// A chart tries this many heights within its own height, or else every row.
constexpr int kHeightsTried = 24;
// The angles that a chart tries, unless the charts are so many that their order hardly matters.
constexpr int kAngles = 24;
constexpr size_t kManyCharts = 1024;
// Texture compression works on blocks of this side.
constexpr int kBlock = 4;

struct Span {
  int begin, end;

  [[nodiscard]] int size() const { return end - begin; }
};

/// A chart at an angle, and the texels that it then touches, its padding included.
struct Stamp {
  std::vector<Span> rows;
  int width = 0;
  int widest_row = 0;

  Stamp() = default;
  Stamp(const Layout& layout, double angle, int padding) : axis_{std::cos(angle), std::sin(angle)} {
    const auto [lower, upper] = layout.bounds_along(axis_);
    shift_ = Point2{1.0 * padding, 1.0 * padding} - lower;
    rows.assign(static_cast<int>(upper.y - lower.y) + 1 + 2 * padding, {INT32_MAX, 0});
    for (size_t i = 0; i < layout.outline.size(); ++i) {
      const auto [from, way] = layout.side(i);
      add_edge(placed(from), placed(from + way), padding);
    }
    for (int y = 0; y < height(); ++y) {
      if (rows[y].end == 0) rows[y] = {0, 1};  // Rounding left the last row untouched.
      width = max(width, rows[y].end);
      if (rows[y].size() > rows[widest_row].size()) widest_row = y;
    }
  }

  /// Where a point of the chart lies in the stamp.
  [[nodiscard]] Point2 placed(const Point2& point) const { return along(axis_, point) + shift_; }

  [[nodiscard]] int height() const { return static_cast<int>(rows.size()); }

 private:
  void add_edge(Point2 from, Point2 to, int padding) {
    if (from.y > to.y) swap(from, to);
    const int last = min(static_cast<int>(to.y) + padding, height() - 1);
    for (int y = max(static_cast<int>(from.y) - padding, 0); y <= last; ++y) {
      // The ends of the part of the edge that is within the padding of this row.
      const double rise = to.y - from.y;
      const double ends[2] = {rise > 0 ? clamp((y - padding - from.y) / rise, 0.0, 1.0) : 0,
                              rise > 0 ? clamp((y + 1 + padding - from.y) / rise, 0.0, 1.0) : 1};
      for (const double t : ends) {
        const auto x = static_cast<int>(std::lerp(from.x, to.x, t));
        rows[y] = {min(rows[y].begin, max(x - padding, 0)), max(rows[y].end, x + padding + 1)};
      }
    }
  }

  Point2 axis_{};
  Point2 shift_{};
};

class Strip {
 public:
  explicit Strip(int width) : width_(width) {}

  [[nodiscard]] int height() const { return static_cast<int>(free_.size()); }

  /// The lowest place for a stamp, from row `first` on, and in it the leftmost.
  [[nodiscard]] Vec2<int> find(const Stamp& stamp, int first) const {
    if (stamp.width > width_) return {0, INT32_MAX / 2};
    for (int y = first;; y += 1 + stamp.height() / kHeightsTried) {
      // Each row pushes the stamp to the right until it fits, and then all must agree.
      int x = 0;
      int row = stamp.widest_row;
      for (int agreed = 0; agreed < stamp.height() && x + stamp.width <= width_;) {
        const int pushed = next_fit(y + row, stamp.rows[row], x);
        agreed = pushed == x ? agreed + 1 : 1;
        x = pushed;
        row = (row + 1) % stamp.height();
      }
      if (x + stamp.width <= width_) return {x, y};
    }
  }

  void take(const Stamp& stamp, const Vec2<int>& place) {
    free_.resize(max(height(), place.y + stamp.height()), {{0, width_}});
    for (int row = 0; row < stamp.height(); ++row) {
      const Span taken{place.x + stamp.rows[row].begin, place.x + stamp.rows[row].end};
      std::vector<Span>& spans = free_[place.y + row];
      const auto host = std::ranges::lower_bound(spans, taken.end, {}, &Span::end);
      const Span before{std::exchange(host->begin, taken.end), taken.begin};
      spans.insert(host, before);
      std::erase_if(spans, [](const Span& span) { return span.size() == 0; });
    }
  }

 private:
  /// The least shift from `x` on at which a span is free in a row, or the strip's width.
  [[nodiscard]] int next_fit(int y, const Span& span, int x) const {
    if (y >= height()) return x;
    for (const Span& gap : free_[y]) {
      const int shift = max(x, gap.begin - span.begin);
      if (shift + span.end <= gap.end) return shift;
    }
    return width_;
  }

  int width_;
  std::vector<std::vector<Span>> free_;
};

/// The texels in a unit of length: the root of a quadratic, since padding takes room by the
/// outline.
double texel_density(const std::vector<Chart>& charts, const AtlasOptions& options) {
  const double border = 2 * options.padding + 1;
  double area = 0;
  double sides = 0;
  double longest = 0;
  for (const Chart& chart : charts) {
    const Point2 size = chart.layout.size;
    area += chart.layout.area;
    sides += border * (size.x + size.y);
    longest = max(longest, max(size.x, size.y));
  }
  const double texels = kExpectedFill * options.width * options.width;
  const double room =
      max(texels - border * border * static_cast<double>(charts.size()), texels / 4);
  const double density = (sqrt(sides * sides + 4 * area * room) - sides) / (2 * area);
  return min(density, (options.width - border) / longest);
}

}  // namespace

int64_t pack(const Cpu& cpu, std::vector<Chart>& charts, const AtlasOptions& options) {
  const double density = texel_density(charts, options);
  std::ranges::stable_sort(charts, std::greater{}, [](const Chart& chart) {
    return chart.layout.size.x * chart.layout.size.y;
  });

  const int angles = charts.size() < kManyCharts ? kAngles : 4;
  std::vector<std::pair<Stamp, Vec2<int>>> choices(angles);
  Strip strip(options.width);
  int first_row = 0;
  for (size_t index = 0; index < charts.size(); ++index) {
    Layout& layout = charts[index].layout;
    for (Point2& point : layout.points) point = density * point;

    parallel_for(cpu, angles, 1, [&](int64_t k, int64_t /*end*/) {
      const Stamp stamp(layout, 2 * std::numbers::pi * static_cast<double>(k) / angles,
                        options.padding);
      choices[k] = {stamp, strip.find(stamp, first_row)};
    });
    const auto& [stamp, place] = *std::ranges::min_element(
        choices, {}, [](const auto& choice) { return choice.second.y + choice.first.height(); });
    strip.take(stamp, place);
    for (Point2& point : layout.points) point = cast<double>(place) + stamp.placed(point);

    // Among very many charts the next is much like this one, and will find no gap that this passed.
    const bool starts_over = (index + 1) % (1 + charts.size() / kManyCharts) == 0;
    first_row = starts_over ? 0 : place.y;
  }
  return divide_up<int64_t>(max(strip.height(), 1), kBlock) * kBlock;
}

}  // namespace backlit::remesh
