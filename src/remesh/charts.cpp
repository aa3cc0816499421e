// Charts grow from single triangles by merging in pairs, small, round and flat ones first, as in
// hierarchical face clustering (Garland et al. 2001). A merge stands only if its result can be
// flattened, so every chart has a valid layout at all times. Each round tries many pairs at once.
#include "remesh/charts.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/parallel.h"

namespace backlit::remesh {
namespace {

// Every edge is lengthened as if its ends were this share of a usual edge apart in a fourth
// dimension, which gives slivers and degenerate triangles an area.
constexpr double kMollifier = 0.1;
// How much more it costs to merge charts whose normals cancel than charts in one plane.
constexpr double kBendCost = 8;
// A round looks at this share of the borders, the cheapest.
constexpr double kRoundShare = 0.3;
// Greater charts would be slow to flatten, and would leave the packing no choice. The limit on
// their share of the surface spares the sides of plain shapes.
constexpr size_t kMostTriangles = 4096;
constexpr size_t kPlainTriangles = 64;
constexpr double kMostShare = 1.0 / 24;

class Clustering {
 public:
  explicit Clustering(const Surface& surface)
      : twins_(surface.twins()),
        lengths_(mollified_lengths(surface)),
        clusters_(surface.triangle_count()),
        places_(surface.triangle_count()) {
    for (int t = 0; t < surface.triangle_count(); ++t) {
      Cluster& cluster = clusters_[t];
      cluster.chart.triangles = {t};
      cluster.normal = surface.area_vector(t);
      cluster.area = length(cluster.normal);
      total_area_ += cluster.area;
      places_[t] = {t, 0};
      for (int h = 3 * t; h < 3 * t + 3; ++h) {
        cluster.perimeter += lengths_[h];
        if (twins_[h] > h) borders_.push_back({t, twins_[h] / 3, lengths_[h]});
      }
    }
  }

  std::vector<Chart> run(const Cpu& cpu) && {
    for (std::vector<Border*> pairs = choose_pairs(); !pairs.empty(); pairs = choose_pairs()) {
      std::vector<std::optional<Layout>> layouts(pairs.size());
      parallel_for(cpu, std::ssize(pairs), 1 + std::ssize(pairs) / 256,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t i = begin; i < end; ++i)
                       layouts[i] = flatten(piece(pairs[i]->a, pairs[i]->b));
                   });
      for (size_t i = 0; i < pairs.size(); ++i) {
        if (std::optional<Layout>& layout = layouts[i]) merge(*pairs[i], *std::move(layout));
        else pairs[i]->refused = true;
      }
    }

    std::vector<Chart> charts;
    for (int c = 0; c < std::ssize(clusters_); ++c) {
      Chart& chart = clusters_[c].chart;
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a lone triangle always lies flat.
      if (chart.triangles.size() == 1) chart.layout = flatten(piece(c, -1)).value();
      if (!chart.triangles.empty()) charts.push_back(std::move(chart));
    }
    return charts;
  }

 private:
  /// It has the number of its first triangle.
  struct Cluster {
    Chart chart;
    Point normal{};  ///< The sum of its area vectors.
    double area = 0;
    double perimeter = 0;
    bool busy = false;   ///< It is in a pair of this round.
    bool grown = false;  ///< It was merged in the last round.
  };

  struct Border {
    int a, b;
    double length;
    bool refused = false;
  };

  struct Place {
    int cluster, index;
  };

  static std::vector<double> mollified_lengths(const Surface& surface) {
    std::vector<double> lengths(3 * surface.triangles.size());
    for (int h = 0; h < std::ssize(lengths); ++h) lengths[h] = length(surface.edge(h));
    const double total = std::accumulate(lengths.begin(), lengths.end(), 0.0);
    const double extra = total > 0 ? kMollifier * total / static_cast<double>(lengths.size()) : 1;
    for (double& each : lengths) each = std::hypot(each, extra);
    return lengths;
  }

  /// The triangles of cluster `a` and then, unless it is -1, of `b`.
  [[nodiscard]] Piece piece(int a, int b) const {
    const auto offset = static_cast<int>(clusters_[a].chart.triangles.size());
    Piece piece;
    for (const int c : {a, b}) {
      if (c < 0) continue;
      for (const int t : clusters_[c].chart.triangles) {
        for (int h = 3 * t; h < 3 * t + 3; ++h) {
          const auto [cluster, index] = twins_[h] < 0 ? Place{-2, 0} : places_[twins_[h] / 3];
          const int twin = 3 * (index + (cluster == a ? 0 : offset)) + twins_[h] % 3;
          piece.twins.push_back(cluster == a || cluster == b ? twin : -1);
          piece.lengths.push_back(lengths_[h]);
        }
      }
    }
    return piece;
  }

  /// The smaller chart's size, times how far the pair is from round and from flat.
  [[nodiscard]] double cost(const Border& border) const {
    const Cluster& a = clusters_[border.a];
    const Cluster& b = clusters_[border.b];
    const double area = a.area + b.area;
    if (area == 0) return 0;
    const double perimeter = a.perimeter + b.perimeter - 2 * border.length;
    const double bend = 1 - length(a.normal + b.normal) / area;
    const double raggedness = perimeter * perimeter / area;
    return sqrt(a.area * b.area / area) * raggedness * (1 + kBendCost * bend);
  }

  [[nodiscard]] bool is_too_large(const Cluster& a, const Cluster& b) const {
    const size_t triangles = a.chart.triangles.size() + b.chart.triangles.size();
    return triangles > kMostTriangles ||
           (triangles > kPlainTriangles && a.area + b.area > kMostShare * total_area_);
  }

  /// Brings the borders up to date with the last round's merges.
  void join_borders() {
    for (Border& border : borders_) {
      std::tie(border.a, border.b) =
          std::minmax(places_[border.a].cluster, places_[border.b].cluster);
      border.refused &= !clusters_[border.a].grown && !clusters_[border.b].grown;
    }
    std::ranges::stable_sort(borders_, {},
                             [](const Border& each) { return std::pair(each.a, each.b); });
    std::vector<Border> joined;
    for (const Border& border : borders_) {
      for (const int c : {border.a, border.b}) clusters_[c].busy = clusters_[c].grown = false;
      const bool repeats =
          !joined.empty() && joined.back().a == border.a && joined.back().b == border.b;
      if (repeats) joined.back().length += border.length;
      else if (border.a != border.b) joined.push_back(border);
    }
    borders_ = std::move(joined);
  }

  /// Cheap borders, no two of which have a cluster in common.
  std::vector<Border*> choose_pairs() {
    join_borders();
    std::vector<std::pair<double, Border*>> open;
    for (Border& border : borders_) {
      if (!border.refused && !is_too_large(clusters_[border.a], clusters_[border.b]))
        open.emplace_back(cost(border), &border);
    }
    const auto looked_at = min<size_t>(
        open.size(), 1 + static_cast<size_t>(kRoundShare * static_cast<double>(borders_.size())));
    std::ranges::sort(open);
    open.resize(looked_at);

    std::vector<Border*> pairs;
    for (const auto& [_, border] : open) {
      if (clusters_[border->a].busy || clusters_[border->b].busy) continue;
      clusters_[border->a].busy = clusters_[border->b].busy = true;
      pairs.push_back(border);
    }
    return pairs;
  }

  void merge(const Border& border, Layout layout) {
    Cluster& a = clusters_[border.a];
    const Cluster b = std::exchange(clusters_[border.b], {});
    for (const int t : b.chart.triangles) {
      places_[t] = {border.a, static_cast<int>(a.chart.triangles.size())};
      a.chart.triangles.push_back(t);
    }
    a.chart.layout = std::move(layout);
    a.normal += b.normal;
    a.area += b.area;
    a.perimeter += b.perimeter - 2 * border.length;
    a.grown = true;
  }

  std::vector<int> twins_;
  std::vector<double> lengths_;
  std::vector<Cluster> clusters_;
  std::vector<Place> places_;  ///< Of each triangle.
  std::vector<Border> borders_;
  double total_area_ = 0;
};

}  // namespace

std::vector<Chart> cut_into_charts(const Cpu& cpu, const Surface& surface) {
  return Clustering(surface).run(cpu);
}

}  // namespace backlit::remesh
