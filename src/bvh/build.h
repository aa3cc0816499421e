// The passes that build and refit a batch of trees, a thread to a primitive or node. A back end
// supplies only `for_each`, the sort, and the reduction that finds the span of the centres.
#pragma once

#include "bvh/bvh.h"
#include "bvh/radix_tree.h"
#include "core/atomic.h"
#include "core/sort.h"

namespace backlit::bvh {

/// The box around the centres of one tree's primitives, which threads grow together. It starts as
/// zero bytes.
class CentreSpan {
 public:
  BACKLIT_HD void include(const Aabb& box) {
    BACKLIT_UNROLL
    for (int i = 0; i < 3; ++i) {
      atomic_max(&negated_low_[i], to_ordered(-box.low[i]));
      atomic_max(&high_[i], to_ordered(box.high[i]));
    }
  }

  [[nodiscard]] BACKLIT_HD Aabb box() const {
    Aabb box;
    BACKLIT_UNROLL
    for (int i = 0; i < 3; ++i) {
      box.low[i] = -from_ordered(negated_low_[i]);
      box.high[i] = from_ordered(high_[i]);
    }
    return box;
  }

 private:
  static constexpr uint32_t kSign = 0x80000000U;

  static BACKLIT_HD uint32_t to_ordered(float x) {
    const auto bits = bit_cast<uint32_t>(x);
    return (bits & kSign) != 0 ? ~bits : bits | kSign;
  }

  static BACKLIT_HD float from_ordered(uint32_t bits) {
    return bit_cast<float>((bits & kSign) != 0 ? bits ^ kSign : ~bits);
  }

  uint32_t negated_low_[3];
  uint32_t high_[3];
};

/// The box around the centres of bounds[begin], bounds[begin + stride], ...
BACKLIT_HD Aabb span_of_centres(const Aabb* bounds, int64_t begin, int64_t end, int64_t stride) {
  Aabb span = Aabb::empty();
  for (int64_t i = begin; i < end; i += stride) {
    if (bounds[i].is_valid()) span = merge(span, {bounds[i].centre(), bounds[i].centre()});
  }
  return span;
}

/// The Morton code of a primitive in the cube that holds `span`. Cubic cells keep a flat scene from
/// being split across its thickness.
BACKLIT_HD uint64_t code_in(const Aabb& span, const Aabb& primitive, int bits) {
  const Vec3<float> size = span.high - span.low;
  const float side = max(size.x, max(size.y, size.z));
  return morton_code((1 / side) * (primitive.centre() - span.low), bits);
}

struct AssignCodes {
  const Aabb* bounds;
  const CentreSpan* spans;
  int64_t count;
  int bits;
  Pairs<uint64_t> pairs;

  // The tree's number leads the key, so that one sort serves the batch.
  BACKLIT_HD void operator()(int64_t i) const {
    const int64_t tree = i / count;
    pairs.keys[i] =
        static_cast<uint64_t>(tree) << (3 * bits) | code_in(spans[tree].box(), bounds[i], bits);
    pairs.values[i] = static_cast<uint32_t>(i % count);
  }
};

struct LinkNodes {
  Pairs<uint64_t> sorted;
  int64_t count;
  BvhNode* nodes;

  BACKLIT_HD void operator()(int64_t i) const {
    const auto self = static_cast<int32_t>(i % count);
    const int64_t first = i - self;

    // Node n is branch n - 1 of the radix tree.
    const Vec2<int32_t> children = self == 0 ? Vec2<int32_t>{count == 1 ? ~0 : 0, ~0}
                                             : radix_children(sorted.keys + first, count, self - 1);
    BACKLIT_UNROLL
    for (int side = 0; side < 2; ++side) {
      const int32_t child = children[side];
      if (child >= 0) nodes[first + child + 1].parent = self;
      nodes[i].children[side] =
          child >= 0 ? child + 1 : ~static_cast<int32_t>(sorted.values[first + ~child]);
    }
    nodes[i].arrivals = 0;
    if (self == 0) nodes[i].parent = -1;
  }
};

/// Counts an arrival at a node. True for the second, which then sees what the first one wrote.
BACKLIT_HD bool arrives_last(int32_t* arrivals) {
#if defined(__CUDA_ARCH__)
  __threadfence();
  const bool last = atomicXor(arrivals, 1) != 0;
  __threadfence();
  return last;
#else
  return std::atomic_ref(*arrivals).fetch_xor(1, std::memory_order_acq_rel) != 0;
#endif
}

/// Each node takes in its primitives. Whoever completes a node carries its bounds to the parent.
struct FitBounds {
  const Aabb* bounds;
  int64_t count;
  BvhNode* nodes;

  BACKLIT_HD void operator()(int64_t i) const {
    auto self = static_cast<int32_t>(i % count);
    BvhNode* tree = nodes + (i - self);

    int primitives = 0;
    for (int side = 0; side < 2; ++side) {
      const int32_t child = tree[self].children[side];
      if (child >= 0) continue;
      const Aabb box = bounds[i - self + ~child];
      const bool is_spare = self == 0 && side == 1;
      tree[self].bounds[side] = box.is_valid() && !is_spare ? box : Aabb::empty();
      ++primitives;
    }
    if (self == 0 || primitives == 0) return;

    for (bool complete = primitives == 2; self != 0; complete = false) {
      if (!complete && !arrives_last(&tree[self].arrivals)) return;
      BvhNode& parent = tree[tree[self].parent];
      parent.bounds[parent.children[0] == self ? 0 : 1] =
          merge(tree[self].bounds[0], tree[self].bounds[1]);
      self = tree[self].parent;
    }
  }
};

/// Bits of a Morton code per axis: enough to part primitives that all lie along one line, as far as
/// the key has room. Small trees thus sort in fewer passes.
inline int bits_per_axis(int64_t count, int tree_bits) {
  const auto wanted = static_cast<int>(std::bit_width(static_cast<uint64_t>(count)));
  return min(max(wanted, 10), (63 - tree_bits) / 3);
}

/// Builds the trees, given the span of each one's centres.
template <class Backend>
void build(Backend& backend, const Aabb* bounds, const CentreSpan* spans, int64_t batch,
           int64_t count, BvhNode* nodes) {
  const int64_t total = batch * count;
  const auto tree_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(batch - 1)));
  const int bits = bits_per_axis(count, tree_bits);

  const Pairs<uint64_t> pairs{backend.template scratch<uint64_t>(total),
                              backend.template scratch<uint32_t>(total)};
  for_each(backend, total, AssignCodes{bounds, spans, count, bits, pairs});
  const Pairs<uint64_t> sorted = sort_pairs(backend, pairs, total, tree_bits + 3 * bits);
  for_each(backend, total, LinkNodes{sorted, count, nodes});
  refit_bvh(backend, bounds, batch, count, nodes);
}

}  // namespace backlit::bvh
