// Rays against triangles, and the derivatives of where they hit.
#pragma once

#include "bvh/traverse.h"
#include "core/arithmetic.h"
#include "core/summation.h"
#include "core/tangent.h"
#include "mesh/geometry.h"

namespace backlit::mesh {

/// A triangle mesh in the world.
template <class Real>
struct Solid {
  const Real* vertices;
  VertexRows rows;
  Triangles triangles;

  [[nodiscard]] BACKLIT_HD Corners<Vec3<Real>> corners(const Corners<int>& of) const {
    return {load_row<3>(vertices, of.x), load_row<3>(vertices, of.y), load_row<3>(vertices, of.z)};
  }
};

template <class Real>
struct BoundTriangles {
  Solid<Real> solid;
  Aabb* bounds;

  BACKLIT_HD void operator()(int64_t i) const {
    bounds[i] = Aabb::empty();
    const Corners<int> vertices = solid.triangles[static_cast<int>(i)];
    if (!solid.rows.has(vertices)) return;
    const auto [a, b, c] = solid.corners(vertices);
    if (!is_finite(a) || !is_finite(b) || !is_finite(c)) return;
    const Vec3<Real> low = Real(0.5) * min(a, min(b, c));
    const Vec3<Real> high = Real(0.5) * max(a, max(b, c));
    bounds[i] = Aabb::around(low + high, high - low);
  }

  template <class Backend>
  void run(Backend& backend) const {
    for_each(backend, solid.triangles.count, *this);
  }
};

/// A ray that is sheared onto an axis (Woop et al. 2013, "Watertight Ray/Triangle Intersection").
/// Two triangles then find the same number for the edge that they share, so none slips between.
template <class Real>
class ShearedRay {
 public:
  BACKLIT_HD ShearedRay(const Vec3<Real>& origin, const Vec3<Real>& direction) : origin_(origin) {
    const auto [x, y, z] = max(direction, -direction);
    axis_ = x > y && x > z ? 0 : y > z ? 1 : 2;
    const Vec3<Real> turned = with_axis_last(direction);
    shear_ = {-turned.x / turned.z, -turned.y / turned.z, 1 / turned.z};
  }

  /// The barycentrics and the distance, which is NaN for a miss.
  [[nodiscard]] BACKLIT_HD Vec3<Real> hit(const Corners<Vec3<Real>>& corners) const {
    const Vec3<Real> a = sheared(corners.x);
    const Vec3<Real> b = sheared(corners.y);
    const Vec3<Real> c = sheared(corners.z);
    const Vec3<Real> weights{edge(b, c), edge(c, a), edge(a, b)};
    const auto [u, v, w] = weights;
    if ((u < 0 || v < 0 || w < 0) && (u > 0 || v > 0 || w > 0)) {
      return {0, 0, std::numeric_limits<Real>::quiet_NaN()};
    }
    const Vec3<Real> shares = (1 / (u + v + w)) * weights;
    return {shares.x, shares.y, shear_.z * dot(shares, Vec3<Real>{a.z, b.z, c.z})};
  }

 private:
  [[nodiscard]] BACKLIT_HD Vec3<Real> with_axis_last(const Vec3<Real>& p) const {
    return axis_ == 0 ? Vec3<Real>{p.y, p.z, p.x} : axis_ == 1 ? Vec3<Real>{p.z, p.x, p.y} : p;
  }

  [[nodiscard]] BACKLIT_HD Vec3<Real> sheared(const Vec3<Real>& point) const {
    const Vec3<Real> p = with_axis_last(point - origin_);
    return {multiply_add(shear_.x, p.z, p.x), multiply_add(shear_.y, p.z, p.y), p.z};
  }

  static BACKLIT_HD Real edge(const Vec3<Real>& from, const Vec3<Real>& to) {
    return rounded_product(from.x, to.y) - rounded_product(from.y, to.x);
  }

  Vec3<Real> origin_, shear_;
  int axis_;
};

template <class Real>
struct Tracing {
  Solid<Real> solid;
  int64_t count;
  const Real *origins, *directions;
  int32_t* triangle_ids;
  Real *barycentrics, *distances;

  /// Carries a gradient of (u, v, distance) to the vertices' `sums`, and returns the origin's. That
  /// of the direction is the distance times as much.
  template <class Sums>
  BACKLIT_HD Vec3<Real> backward(int64_t i, const Vec3<Real>& grad, bool moves_vertices,
                                 const Sums& sums) const {
    const Corners<int> vertices = solid.triangles[triangle_ids[i]];
    if (!solid.rows.has(vertices) || is_zero(grad)) return {};
    // The hit solves u (a - c) + v (b - c) - t d = o - c. This inverts that matrix.
    const auto [a, b, c] = solid.corners(vertices);
    const Vec3<Real> back = -load_row<3>(directions, i);
    const Vec3<Real> normal = cross(a - c, b - c);
    const Vec3<Real> pull =
        (1 / dot(normal, back)) *
        (grad.x * cross(b - c, back) + grad.y * cross(back, a - c) + grad.z * normal);
    if (!is_finite(pull)) return {};
    const auto [u, v] = load_row<2>(barycentrics, i);
    const Corners<Real> weights{u, v, 1 - u - v};
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) {
      if (moves_vertices) sums.add_row(vertices[k], -weights[k] * pull);
    }
    return pull;
  }
};

template <class Real>
struct Trace : Tracing<Real> {
  const BvhNode* nodes;
  Real tmin, tmax;
  const Real *tmins, *tmaxes;  ///< One for each ray, or null.
  bool any_hit;

  BACKLIT_HD void operator()(int64_t i) const {
    const Vec3<Real> origin = load_row<3>(this->origins, i);
    const Vec3<Real> direction = load_row<3>(this->directions, i);
    const Real near = tmins != nullptr ? tmins[i] : tmin;
    Real far = tmaxes != nullptr ? tmaxes[i] : tmax;
    int found = -1;
    Vec3<Real> nearest{};
    if (this->solid.triangles.count > 0 && is_finite(origin) && is_finite(direction) &&
        !is_zero(direction) && near <= far) {
      const ShearedRay<Real> ray(origin, direction);
      traverse_near_first(nodes, SlabRay<Real>(origin, direction), near, far,
                          [&](int triangle, Real /*enter*/) {
                            const Corners<int> vertices = this->solid.triangles[triangle];
                            if (!this->solid.rows.has(vertices)) return;
                            const Vec3<Real> hit = ray.hit(this->solid.corners(vertices));
                            if (!(hit.z >= near && hit.z <= far && is_finite(hit.z))) return;
                            found = triangle;
                            nearest = hit;
                            far = any_hit ? -kInfinity<Real> : hit.z;
                          });
    }
    this->triangle_ids[i] = found;
    store_row(this->barycentrics, i, Vec2<Real>{nearest.x, nearest.y});
    this->distances[i] = nearest.z;
  }

  template <class Backend>
  void run(Backend& backend) const {
    for_each(backend, this->count, *this);
  }
};

template <class Real>
struct TraceBackward : Tracing<Real> {
  const Real *grad_barycentrics, *grad_distances;
  Real *grad_origins, *grad_directions;
  Accumulator<Real> grad_vertices;

  BACKLIT_HD void operator()(int64_t i) const {
    const auto [u, v] =
        grad_barycentrics != nullptr ? load_row<2>(grad_barycentrics, i) : Vec2<Real>{};
    const Vec3<Real> grad =
        this->backward(i, {u, v, grad_distances != nullptr ? grad_distances[i] : 0},
                       bool(grad_vertices), grad_vertices);
    if (grad_origins != nullptr) store_row(grad_origins, i, grad);
    if (grad_directions != nullptr) store_row(grad_directions, i, this->distances[i] * grad);
  }

  template <class Backend>
  void run(Backend& backend) const {
    for_each(backend, this->count, *this);
  }
};

template <class Real>
struct TraceTangent : Tracing<Real> {
  const Real *vertex_tangents, *origin_tangents, *direction_tangents;
  Real *barycentric_tangents, *distance_tangents;

  BACKLIT_HD void operator()(int64_t i) const {
    const Vec3<Real> moved =
        load_row<3>(origin_tangents, i) + this->distances[i] * load_row<3>(direction_tangents, i);
    for (int k = 0; k < 3; ++k) {
      Real total = 0;
      const Vec3<Real> row =
          this->backward(i, one_hot<Real, 3>(k), true, TangentSum<Real>{vertex_tangents, total});
      if (!is_zero(row)) total += dot(row, moved);
      (k < 2 ? barycentric_tangents[2 * i + k] : distance_tangents[i]) = total;
    }
  }

  template <class Backend>
  void run(Backend& backend) const {
    for_each(backend, this->count, *this);
  }
};

}  // namespace backlit::mesh
