// Boundary first flattening (Sawhney and Crane 2017), with the boundary kept at its own length: of
// all conformal maps, that one distorts area least. One Poisson problem gives the angles of the
// outline, and another the points inside it. A map with a simple outline that flips no triangle is
// one to one.
#include "remesh/flatten.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace backlit::remesh {
namespace {

// Limits on how much coarser than usual a texture may lie on the surface: the root mean square over
// a chart (Sander et al. 2001), and that of any one triangle.
constexpr double kMostStretch = 1.15;
constexpr double kMostLocalStretch = 3;
// A chart fills at least this share of the rectangle round it, unless it has few triangles.
constexpr double kLeastFill = 0.6;
constexpr int kFewTriangles = 16;
// Conjugate gradients stop at this relative residual.
constexpr double kTolerance = 1e-4;

/// A piece's vertices, with the cotangent Laplacian and the curvature that its lengths give them.
class Disc {
 public:
  explicit Disc(const Piece& piece) : piece_(piece), count_(static_cast<int>(piece.twins.size())) {
    number_vertices();
    weigh_edges();
  }

  /// By its Euler characteristic.
  [[nodiscard]] bool is_disc() const {
    return 2 * vertex_count_ - boundary_count() - count_ / 3 == 2;
  }

  [[nodiscard]] std::optional<Layout> flattened() const {
    // The logarithm of the scale that makes the inside flat.
    std::vector<Vec<double, 1>> log_scales(vertex_count_);
    std::vector<Vec<double, 1>> sources(vertex_count_);
    for (int v = 0; v < vertex_count_; ++v) sources[v][0] = -curvatures_[v];
    solve(sources, log_scales);
    const auto shrinks = [](const Vec<double, 1>& u) { return exp(-u[0]) > 2 * kMostLocalStretch; };
    if (std::ranges::any_of(log_scales, shrinks)) return {};

    Layout layout{std::vector<Point2>(vertex_count_), corners_};
    trace_outline(laplacian(log_scales), layout);
    if (crosses_itself(layout) || !turn_upright(layout)) return {};
    solve(std::vector<Point2>(vertex_count_), layout.points);

    const double stretch = measure_stretch(layout);
    if (count_ > 3 && !(stretch <= kMostStretch)) return {};
    return layout;
  }

 private:
  struct Edge {
    int a, b;
    double weight;
  };

  [[nodiscard]] int boundary_count() const { return static_cast<int>(boundary_.size()); }

  /// Corners that are glued together become one vertex. Those on the boundary come first, so that
  /// `boundary_[v]` starts at vertex v.
  void number_vertices() {
    corners_.assign(count_, -1);
    const auto number_fan = [&](int first) {
      for (int h = first; h >= 0 && corners_[h] < 0; h = piece_.twins[previous_of(h)]) {
        corners_[h] = vertex_count_;
      }
      ++vertex_count_;
    };
    for (int h = 0; h < count_; ++h) {
      if (piece_.twins[h] >= 0) continue;
      boundary_.push_back(h);
      number_fan(h);
    }
    for (int h = 0; h < count_; ++h) {
      if (corners_[h] < 0) number_fan(h);
    }
  }

  void weigh_edges() {
    curvatures_.assign(vertex_count_, 2 * std::numbers::pi);
    std::fill_n(curvatures_.begin(), boundary_count(), std::numbers::pi);
    std::vector<double> cotangents(count_);
    for (int h = 0; h < count_; ++h) {
      // The law of cosines, for the angle opposite h: both sides are times twice its two lengths.
      const double cosine = squared(next_of(h)) + squared(previous_of(h)) - squared(h);
      const double sine = 4 * area(h / 3);
      cotangents[h] = cosine / sine;
      curvatures_[corners_[previous_of(h)]] -= std::atan2(sine, cosine);
    }
    diagonal_.assign(vertex_count_, 0);
    for (int h = 0; h < count_; ++h) {
      const int twin = piece_.twins[h];
      if (twin < h) continue;  // An edge of the boundary joins two values that are given.
      edges_.push_back({corners_[h], corners_[twin], (cotangents[h] + cotangents[twin]) / 2});
      for (const int end : {h, twin}) diagonal_[corners_[end]] += edges_.back().weight;
    }
  }

  [[nodiscard]] double squared(int h) const { return piece_.lengths[h] * piece_.lengths[h]; }

  /// By Heron's formula.
  [[nodiscard]] double area(int triangle) const {
    const double* sides = &piece_.lengths[3 * static_cast<size_t>(triangle)];
    const double s = (sides[0] + sides[1] + sides[2]) / 2;
    return sqrt(s * (s - sides[0]) * (s - sides[1]) * (s - sides[2]));
  }

  template <class Value>
  [[nodiscard]] std::vector<Value> laplacian(const std::vector<Value>& values) const {
    std::vector<Value> result(vertex_count_);
    for (const auto& [a, b, weight] : edges_) {
      const Value flow = weight * (values[a] - values[b]);
      result[a] += flow;
      result[b] -= flow;
    }
    return result;
  }

  /// Solves L x = sources inside, for x given on the boundary, by preconditioned conjugate
  /// gradients.
  template <class Value>
  void solve(std::vector<Value> residual, std::vector<Value>& x) const {
    const int first = boundary_count();
    std::vector<Value> direction(vertex_count_);
    std::vector<Value> image = laplacian(x);
    double step = 1;
    double size = 1;
    double goal = 0;
    for (int round = 0; round <= 2 * (vertex_count_ - first); ++round) {
      const double last_size = std::exchange(size, 0);
      for (int v = first; v < vertex_count_; ++v) {
        x[v] += step * direction[v];
        residual[v] -= step * image[v];
        size += dot(residual[v], residual[v]) / diagonal_[v];
      }
      if (round == 0) goal = kTolerance * kTolerance * size;
      if (!(size > goal)) return;
      for (int v = first; v < vertex_count_; ++v) {
        direction[v] = 1 / diagonal_[v] * residual[v] + size / last_size * direction[v];
      }
      image = laplacian(direction);
      double curvature = 0;
      for (int v = first; v < vertex_count_; ++v) curvature += dot(direction[v], image[v]);
      step = size / curvature;
    }
  }

  /// Walks round the boundary, turning by its own curvature and by what the inside has handed it.
  /// The small gap at the end is shared out along the way.
  void trace_outline(const std::vector<Vec<double, 1>>& handed, Layout& layout) const {
    std::vector<double> walked;
    Point2 point{};
    double heading = 0;
    double perimeter = 0;
    for (int i = 0, v = 0; i < boundary_count(); ++i, v = corners_[next_of(boundary_[v])]) {
      layout.outline.push_back(v);
      layout.points[v] = point;
      walked.push_back(perimeter);
      heading += curvatures_[v] + handed[v][0];
      point += piece_.lengths[boundary_[v]] * Point2{std::cos(heading), std::sin(heading)};
      perimeter += piece_.lengths[boundary_[v]];
    }
    for (int i = 0; i < boundary_count(); ++i) {
      layout.points[layout.outline[i]] -= walked[i] / perimeter * point;
    }
  }

  static bool crosses_itself(const Layout& layout) {
    const size_t count = layout.outline.size();
    const auto straddles = [](const Point2& along, const Point2& from, const Point2& way) {
      return cross(along, from) * cross(along, from + way) < 0;
    };
    for (size_t i = 2; i < count; ++i) {
      const auto [p, u] = layout.side(i);
      for (size_t j = i + 1 == count ? 1 : 0; j + 1 < i; ++j) {
        const auto [q, v] = layout.side(j);
        if (straddles(u, q - p, v) && straddles(v, p - q, u)) return true;
      }
    }
    return false;
  }

  /// Turns the outline into the least rectangle that lies along one of its edges. Returns whether
  /// it fills enough of that.
  bool turn_upright(Layout& layout) const {
    Point2 best_axis{};
    Point2 best_lower{};
    layout.size = {kInfinity<double>, kInfinity<double>};
    for (size_t i = 0; i < layout.outline.size(); ++i) {
      const auto [from, way] = layout.side(i);
      layout.area += cross(from, way) / 2;
      const Point2 axis = 1 / length(way) * way;
      const auto [lower, upper] = layout.bounds_along(axis);
      const Point2 size = upper - lower;
      if (size.x * size.y < layout.size.x * layout.size.y)
        std::tie(layout.size, best_axis, best_lower) = std::tuple(size, axis, lower);
    }
    // The points inside start at the middle.
    for (int v = 0; v < vertex_count_; ++v) {
      layout.points[v] = v < boundary_count() ? along(best_axis, layout.points[v]) - best_lower
                                              : 0.5 * layout.size;
    }
    return count_ / 3 <= kFewTriangles || layout.area >= kLeastFill * layout.size.x * layout.size.y;
  }

  /// Scales the layout to the piece's area, and returns its stretch: infinite if a triangle is
  /// flipped or stretched too far.
  double measure_stretch(Layout& layout) const {
    double total_area = 0;
    double mean = 0;
    double most = 0;
    for (int t = 0; t < count_ / 3; ++t) {
      const auto way = [&](int h) {
        return layout.points[corners_[next_of(h)]] - layout.points[corners_[h]];
      };
      const double twice_area = cross(way(3 * t), way(3 * t + 1));
      if (!(twice_area > 0)) return kInfinity<double>;
      // The mean squared singular value of the map back to the surface, by the cotangent formula.
      double squared_stretch = 0;
      for (int h = 3 * t; h < 3 * t + 3; ++h) {
        squared_stretch -=
            squared(h) * dot(way(next_of(h)), way(previous_of(h))) / (2 * twice_area * twice_area);
      }
      total_area += area(t);
      mean += area(t) * squared_stretch;
      most = max(most, squared_stretch);
    }
    const double scale = sqrt(total_area / layout.area);
    for (Point2& point : layout.points) point = scale * point;
    layout.size = scale * layout.size;
    layout.area = total_area;
    return sqrt(most) / scale <= kMostLocalStretch ? sqrt(mean / total_area) / scale
                                                   : kInfinity<double>;
  }

  const Piece& piece_;
  int count_;  ///< Of the half-edges.
  int vertex_count_ = 0;
  std::vector<int> corners_;
  std::vector<int> boundary_;
  std::vector<double> curvatures_;  ///< The angle defect inside, and the turn on the boundary.
  std::vector<Edge> edges_;
  std::vector<double> diagonal_;
};

}  // namespace

std::optional<Layout> flatten(const Piece& piece) {
  const Disc disc(piece);
  return disc.is_disc() ? disc.flattened() : std::nullopt;
}

}  // namespace backlit::remesh
