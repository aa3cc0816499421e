// The hits of an arbitrary ray, from a depth-first traversal of the BVH that can pause and go on.
#pragma once

#include "bvh/traverse.h"
#include "ellipsoids/ray_adjoint.h"
#include "ellipsoids/tiling.h"

namespace backlit::ellipsoids {

template <class Real>
struct Tree {
  using Entry = UnitSphereTransform<Real>;
  static constexpr bool kIsBinned = false;

  const BvhNode* nodes;  ///< Null if there are no primitives.
  Entry* entries;
  Material<Real>* materials;
};

template <class Real>
struct PreparePrimitives {
  Scene<Real> scene;
  Tree<Real> tree;
  Aabb* bounds;  ///< Null if the caller has a BVH.

  BACKLIT_HD void operator()(int64_t i) const {
    const Ellipsoid<Real> shape = scene.shape(i);
    const bool valid = scene.read_material(i, i, tree.materials[i]) && shape.is_valid();
    // The caller's BVH may hold a primitive that is to be skipped. No ray crosses one at NaN.
    constexpr Real kNowhere = std::numeric_limits<Real>::quiet_NaN();
    tree.entries[i] = {shape.to_sphere(), valid ? shape.mean() : Vec3<Real>{kNowhere, 0, 0}};
    if (bounds != nullptr) bounds[i] = valid ? shape.bounds() : Aabb::empty();
  }
};

template <class Real>
struct BoundPrimitives {
  Scene<Real> scene;
  Aabb* bounds;

  BACKLIT_HD void operator()(int64_t i) const { bounds[i] = scene.shape(i).bounds(); }
};

/// `kept` is the caller's BVH, or null.
template <class Backend, class Real>
Tree<Real> build_tree(Backend& backend, const Scene<Real>& scene, const BvhNode* kept) {
  const int64_t count = scene.primitives;
  if (count == 0) return {};
  Tree<Real> tree{kept, backend.template scratch<UnitSphereTransform<Real>>(count),
                  backend.template scratch<Material<Real>>(count)};
  Aabb* bounds = kept == nullptr ? backend.template scratch<Aabb>(count) : nullptr;
  for_each(backend, count, PreparePrimitives<Real>{scene, tree, bounds});
  if (kept == nullptr) {
    auto* nodes = backend.template scratch<BvhNode>(count);
    build_bvh(backend, bounds, 1, count, nodes);
    tree.nodes = nodes;
  }
  return tree;
}

/// Lists the candidates of each tile whose rays are coherent.
void list_bundles(Cuda& cuda, const Rays<float>& rays, const Tree<float>& tree,
                  const Tiling& tiling, const TileLists& lists);

/// The order of a list's rays that puts like ones side by side.
const int32_t* coherent_order(Cuda& cuda, const Rays<float>& rays);

/// A hit's id is its primitive.
template <class Real, class RayTeam>
class TreeSource : public CachesNothing<Real, TreeSource<Real, RayTeam>> {
 public:
  using Team = RayTeam;

  struct Branch {
    int32_t child;
    Interval<Real> span;
  };
  /// Apart from the source, so that only the stack need be in addressable memory.
  using Stack = Branch[kBvhMaxDepth + 1];

  BACKLIT_HD TreeSource(const Scene<Real>& scene, const Tree<Real>& tree, const Ray<Real>& ray,
                        Stack& stack)
      : scene_(scene),
        tree_(tree),
        ray_(ray),
        slabs_(ray.origin, ray.direction.unit),
        stack_(stack) {}

  BACKLIT_HD void restart() {
    stack_[0] = {0, {-kInfinity<Real>, kInfinity<Real>}};
    depth_ = tree_.nodes != nullptr ? 1 : 0;
  }

  /// The rays of a team take each step together, until a third of them wait for their queues.
  template <class Visitor>
  BACKLIT_HD Real feed(Visitor& visitor) {
    Branch next{};
    bool found = false;
    for (;;) {
      const bool waits = visitor.room() <= 0;
      while (!found && depth_ > 0) {
        next = stack_[--depth_];
        found = next.span.enter < visitor.horizon();
      }
      if (Team::count(found && !waits) <= 2 * Team::count(waits)) break;
      if (found && next.child >= 0) found = descend(visitor.start(), visitor.horizon(), next);
      if (found && next.child < 0 && !waits) {
        const auto id = static_cast<uint32_t>(~next.child);
        const UnitSphereFrame<Real> candidate = frame(id);
        const Chord<Real> chord(candidate, ray_.direction.unit);
        const auto [enter, exit] = next.span;
        visitor.visit({id, candidate, chord, bool(chord), clamp(chord.entry(), enter, exit),
                       clamp(chord.exit(), enter, exit)});
        found = false;
      }
    }
    if (found) stack_[depth_++] = next;
    Real frontier = kInfinity<Real>;
    for (int i = 0; i < depth_; ++i) frontier = min(stack_[i].span.enter, frontier);
    return frontier;
  }

  static BACKLIT_HD int64_t row(uint32_t id) { return id; }

  [[nodiscard]] BACKLIT_HD UnitSphereFrame<Real> frame(uint32_t id) const {
    const UnitSphereTransform<Real> transform = tree_.entries[id];
    return transform.from(ray_.origin);
  }

  [[nodiscard]] BACKLIT_HD Material<Real> material(uint32_t id) const {
    const Material<Real> prepared = tree_.materials[id];
    return scene_.towards(prepared, id, ray_.direction.unit);
  }

 private:
  /// Goes on to the nearer child whose box reaches into [start, horizon), if there is one.
  BACKLIT_HD bool descend(Real start, Real horizon, Branch& next) {
    const BvhNode node = load_node(tree_.nodes, next.child);
    const auto branch = [&](int side) {
      return Branch{node.children[side],
                    slabs_.clip(node.bounds[side], -kInfinity<Real>, kInfinity<Real>)};
    };
    const auto reaches = [&](const Interval<Real>& span) {
      return span.hit() & (span.enter < horizon) & (span.exit >= start);
    };
    next = branch(0);
    Branch other = branch(1);
    const bool first = reaches(next.span);
    const bool second = reaches(other.span);
    if (!first || (second && other.span.enter < next.span.enter)) swap(next, other);
    if (first && second) stack_[depth_++] = other;
    return first || second;
  }

  const Scene<Real>& scene_;
  const Tree<Real>& tree_;
  const Ray<Real>& ray_;
  SlabRay<Real> slabs_;
  Stack& stack_;
  int depth_ = 0;
};

}  // namespace backlit::ellipsoids
