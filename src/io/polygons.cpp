#include "io/polygons.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <stdexcept>
#include <string>

#include "core/vec.h"

namespace backlit::io {
namespace {

using Point = Vec3<double>;
using Triangle = std::array<int, 3>;

// Clipping ears takes time as the square of the corners.
constexpr int kMostConcaveCorners = 10'000;

/// Twice the area of the fan's triangle that ends at corner `i`, along its normal.
Point fan_area(std::span<const Point> outline, std::size_t i) {
  return cross(outline[i - 1] - outline[0], outline[i] - outline[0]);
}

/// The corners that remain of an outline, which may touch itself where a slit leads to a hole.
class Ring {
 public:
  /// Flattens the outline by dropping an axis. That rounds nothing, so corners in line stay so.
  Ring(std::span<const Point> outline, const Point& normal) {
    const int axis = std::ranges::max({0, 1, 2}, {}, [&](int i) { return std::abs(normal[i]); });
    const double side = std::copysign(1.0, normal[axis]);
    const int count = static_cast<int>(outline.size());
    for (int i = 0; i < count; ++i) {
      corners_.push_back({outline[i][(axis + 1) % 3], side * outline[i][(axis + 2) % 3],
                          (i + count - 1) % count, (i + 1) % count});
      candidates_.push_back(i);
    }
  }

  /// Only the neighbours of a clipped corner can become ears, so only they are tried again.
  Triangle clip_ear() {
    while (!candidates_.empty() && !is_ear(candidates_.front())) candidates_.pop_front();
    const int b = candidates_.empty() ? flattest_corner() : candidates_.front();
    const int a = corners_[b].before;
    const int c = corners_[b].after;
    corners_[a].after = c;
    corners_[c].before = a;
    corners_[b].clipped = true;
    candidates_.insert(candidates_.end(), {a, c});
    return {a, b, c};
  }

 private:
  struct Corner {
    double x, y;
    int before, after;
    bool clipped = false;
  };

  static double turn(const Corner& a, const Corner& b, const Corner& c) {
    return (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x);
  }

  double turn_at(const Corner& b) const { return turn(corners_[b.before], b, corners_[b.after]); }

  bool is_ear(int index) const {
    const Corner& b = corners_[index];
    if (b.clipped || turn_at(b) <= 0) return false;
    const Corner& a = corners_[b.before];
    const Corner& c = corners_[b.after];
    return std::ranges::none_of(corners_, [&](const Corner& p) {
      const auto is_at = [&](const Corner& q) { return p.x == q.x && p.y == q.y; };
      return !p.clipped && turn(c, a, p) >= 0 && turn(a, b, p) >= 0 && turn(b, c, p) >= 0 &&
             !is_at(a) && !is_at(b) && !is_at(c);
    });
  }

  /// For a ring without ears, which has no area or crosses itself.
  int flattest_corner() const {
    const auto sharpness = [&](const Corner& p) {
      return std::pair(p.clipped, std::abs(turn_at(p)));
    };
    return static_cast<int>(std::ranges::min_element(corners_, {}, sharpness) - corners_.begin());
  }

  std::vector<Corner> corners_;
  std::deque<int> candidates_;
};

template <class Emit>
void cut(std::span<const Point> outline, const Emit& emit) {
  const int size = static_cast<int>(outline.size());
  Point normal{};
  for (int i = 2; i < size; ++i) normal = normal + fan_area(outline, i);

  // A fan is right unless one of its triangles faces against the polygon.
  bool fans = true;
  for (int i = 2; i < size; ++i) fans = fans && !(dot(fan_area(outline, i), normal) < 0);
  if (fans) {
    for (int i = 2; i < size; ++i) emit({0, i - 1, i});
    return;
  }
  if (size > kMostConcaveCorners) {
    throw std::invalid_argument("has a concave face of " + std::to_string(size) +
                                " corners; the most is " + std::to_string(kMostConcaveCorners));
  }
  Ring ring(outline, normal);
  for (int i = 2; i < size; ++i) emit(ring.clip_ear());
}

}  // namespace

std::vector<int64_t> triangulate(std::span<const int32_t> face_sizes,
                                 std::span<const int32_t> corner_vertices,
                                 std::span<const float> positions) {
  std::vector<int64_t> triangles;
  triangles.reserve(3 * (corner_vertices.size() - 2 * face_sizes.size()));
  std::vector<Point> outline;
  int64_t first = 0;
  for (const int32_t size : face_sizes) {
    const auto emit = [&](const Triangle& triangle) {
      for (const int corner : triangle) triangles.push_back(first + corner);
    };
    if (size == 3) {
      emit({0, 1, 2});
    } else {
      outline.clear();
      for (const int64_t vertex : corner_vertices.subspan(first, size)) {
        const auto position = positions.subspan(3 * vertex, 3);
        outline.push_back({position[0], position[1], position[2]});
      }
      cut(outline, emit);
    }
    first += size;
  }
  return triangles;
}

}  // namespace backlit::io
