// Edge collapses in the order of their quadric error (Garland and Heckbert 1997). The link
// condition (Dey et al. 1999) keeps the topology, so a manifold stays one, with the same holes and
// handles.
#include "remesh/decimate.h"

#include <algorithm>
#include <queue>
#include <tuple>
#include <utility>

namespace backlit::remesh {
namespace {

// Each plane's normal is taken as uncertain by this much (Trettner and Kobbelt 2020). That gives
// every quadric a single minimum, and flat regions even triangles.
constexpr double kNormalSpread = 0.01;
// A boundary edge holds its vertices as firmly as a triangle of this many times its length squared.
constexpr double kBoundaryWeight = 4;
// No collapse turns a triangle by an angle with a smaller cosine.
constexpr double kLeastCosine = 0.3;
// In links, this stands for a vertex that closes every boundary.
constexpr int kBeyond = -1;

/// xᵀ A x - 2 bᵀ x + c: the weighted sum of squared distances from some planes.
struct Quadric {
  Point rows[3] = {};
  Point b{};
  double c = 0;

  /// The plane through `point`, weighted by the length of `normal`.
  static Quadric of_plane(const Point& point, const Point& normal) {
    const double weight = length(normal);
    Quadric q;
    for (int i = 0; i < 3 && weight > 0; ++i) {
      q.rows[i] = normal[i] / weight * normal;
      q.rows[i][i] += kNormalSpread * kNormalSpread * weight;
    }
    q.b = q.times(point);
    q.c = dot(q.b, point);
    return q;
  }

  Quadric& operator+=(const Quadric& other) {
    for (int i = 0; i < 3; ++i) rows[i] += other.rows[i];
    b += other.b;
    c += other.c;
    return *this;
  }

  [[nodiscard]] Point times(const Point& x) const {
    return {dot(rows[0], x), dot(rows[1], x), dot(rows[2], x)};
  }
  [[nodiscard]] double error(const Point& x) const { return dot(x, times(x) - 2 * b) + c; }

  /// By Cramer's rule; `otherwise` if there are no planes.
  [[nodiscard]] Point minimum(const Point& otherwise) const {
    const Point first = cross(rows[1], rows[2]);
    const Point sum = b.x * first + b.y * cross(rows[2], rows[0]) + b.z * cross(rows[0], rows[1]);
    const Point x = 1 / dot(rows[0], first) * sum;
    return is_finite(x) ? x : otherwise;
  }
};

bool has(const Triangle& triangle, int vertex) {
  return triangle.x == vertex || triangle.y == vertex || triangle.z == vertex;
}

class Decimator {
 public:
  explicit Decimator(Surface& surface) : surface_(surface), vertices_(surface.points.size()) {
    const std::vector<int> twins = surface.twins();
    for (int t = 0; t < surface.triangle_count(); ++t) {
      const auto [a, b, c] = surface.triangles[t];
      if (a == b || b == c || c == a) {
        surface.triangles[t] = {-1, -1, -1};
        continue;
      }
      ++left_;
      const Point normal = surface.area_vector(t);
      const Point middle = 1.0 / 3 * (surface.points[a] + surface.points[b] + surface.points[c]);
      const Quadric plane = Quadric::of_plane(middle, normal);
      for (int h = 3 * t; h < 3 * t + 3; ++h) {
        vertices_[surface.start(h)].fan.push_back(t);
        vertices_[surface.start(h)].quadric += plane;
        if (twins[h] < 0) hold_boundary(h, normal);
      }
    }
  }

  /// A collapse that is refused may be allowed once its surroundings have changed, so this goes
  /// over all edges again for as long as that helps.
  void run(int64_t goal) {
    for (int64_t before = -1; left_ > goal && left_ != before;) {
      before = left_;
      for (int v = 0; v < std::ssize(vertices_); ++v) offer_edges(v, v);
      while (left_ > goal && !queue_.empty()) {
        const Candidate edge = queue_.top();
        queue_.pop();
        if (edge.age == age(edge.a, edge.b)) try_collapse(edge.a, edge.b);
      }
    }
  }

 private:
  struct Vertex {
    Quadric quadric;
    std::vector<int> fan;  ///< Its triangles.
    int changes = 0;
    bool on_boundary = false;
  };

  struct Candidate {
    double error;
    int a, b;
    int age;  ///< It is stale once either end has changed.

    bool operator<(const Candidate& other) const {
      return std::tie(error, a, b) > std::tie(other.error, other.a, other.b);
    }
  };

  void hold_boundary(int half_edge, const Point& normal) {
    const Point edge = surface_.edge(half_edge);
    const Point middle = surface_.points[surface_.start(half_edge)] + 0.5 * edge;
    const double scale = kBoundaryWeight * length(edge) / max(length(normal), 1e-300);
    for (const int v : {surface_.start(half_edge), surface_.end(half_edge)}) {
      vertices_[v].quadric += Quadric::of_plane(middle, scale * cross(edge, normal));
      vertices_[v].on_boundary = true;
    }
  }

  [[nodiscard]] int age(int a, int b) const { return vertices_[a].changes + vertices_[b].changes; }

  /// Where an edge's two ends would meet, and the error there.
  [[nodiscard]] std::pair<Point, double> meeting(int a, int b) const {
    Quadric both = vertices_[a].quadric;
    both += vertices_[b].quadric;
    const Point point = both.minimum(0.5 * (surface_.points[a] + surface_.points[b]));
    return {point, both.error(point)};
  }

  /// Sets `link` to the neighbours of a vertex, in order of their numbers.
  void find_link(int vertex, std::vector<int>& link) const {
    link.assign(vertices_[vertex].on_boundary ? 1 : 0, kBeyond);
    for (const int t : vertices_[vertex].fan) {
      for (int k = 0; k < 3; ++k) {
        if (surface_.triangles[t][k] != vertex) link.push_back(surface_.triangles[t][k]);
      }
    }
    std::ranges::sort(link);
    link.erase(std::unique(link.begin(), link.end()), link.end());
  }

  /// Queues the edges from a vertex to its neighbours with numbers above `least`.
  void offer_edges(int vertex, int least) {
    find_link(vertex, links_[0]);
    for (const int other : links_[0]) {
      if (other > least)
        queue_.push({meeting(vertex, other).second, vertex, other, age(vertex, other)});
    }
  }

  /// The number of triangles round `a` that have `b` and `c` for corners.
  [[nodiscard]] int64_t count_triangles(int a, int b, int c) const {
    return std::ranges::count_if(vertices_[a].fan, [&](int t) {
      return has(surface_.triangles[t], b) && has(surface_.triangles[t], c);
    });
  }

  /// Whether the ends' links have no more in common than the two vertices opposite the edge.
  bool keeps_topology(int a, int b) {
    const int64_t sides = count_triangles(a, b, b);
    if (sides != 1 && sides != 2) return false;
    find_link(a, links_[0]);
    find_link(b, links_[1]);
    std::erase_if(links_[0], [&](int v) { return !std::ranges::binary_search(links_[1], v); });
    if (links_[0].size() != 2) return false;

    // A tetrahedron, or a lone triangle, would vanish.
    const int c = links_[0][0];
    const int d = links_[0][1];
    const auto spans = [&](int v) {
      return c == kBeyond ? count_triangles(v, d, d) == 1 : count_triangles(v, c, d) > 0;
    };
    return !(spans(a) && spans(b));
  }

  /// Whether moving a vertex to `point` folds one of its triangles that the collapse leaves.
  [[nodiscard]] bool folds(int vertex, int other, const Point& point) const {
    return std::ranges::any_of(vertices_[vertex].fan, [&](int t) {
      const Triangle& corners = surface_.triangles[t];
      if (has(corners, other)) return false;
      const auto at = [&](int v) { return v == vertex ? point : surface_.points[v]; };
      const Point before = surface_.area_vector(t);
      const Point after = area_vector(at(corners.x), at(corners.y), at(corners.z));
      return !is_zero(before) &&
             dot(before, after) <= kLeastCosine * length(before) * length(after);
    });
  }

  /// Merges `b` into `a`, if that is allowed.
  void try_collapse(int a, int b) {
    const Point point = meeting(a, b).first;
    if (!keeps_topology(a, b) || folds(a, b, point) || folds(b, a, point)) return;

    for (const int t : std::exchange(vertices_[b].fan, {})) {
      Triangle& corners = surface_.triangles[t];
      if (has(corners, a)) {
        for (int k = 0; k < 3; ++k) std::erase(vertices_[corners[k]].fan, t);
        corners = {-1, -1, -1};
        --left_;
      } else {
        for (int k = 0; k < 3; ++k) corners[k] = corners[k] == b ? a : corners[k];
        vertices_[a].fan.push_back(t);
      }
    }
    surface_.points[a] = point;
    vertices_[a].quadric += vertices_[b].quadric;
    vertices_[a].on_boundary |= vertices_[b].on_boundary;
    ++vertices_[a].changes;
    ++vertices_[b].changes;
    offer_edges(a, kBeyond);
  }

  Surface& surface_;
  std::vector<Vertex> vertices_;
  std::priority_queue<Candidate> queue_;
  std::vector<int> links_[2];  ///< Scratch.
  int64_t left_ = 0;
};

}  // namespace

void decimate(Surface& surface, int64_t goal) { Decimator(surface).run(goal); }

}  // namespace backlit::remesh
