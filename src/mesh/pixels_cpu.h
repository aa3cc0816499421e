// The CPU's schedule for per-pixel bodies: runs of pixels in memory order, shared among threads.
#pragma once

#include "core/columns.h"
#include "core/parallel.h"
#include "mesh/pixels.h"

namespace backlit::mesh {

/// On the CPU a pixel is its own only peer.
struct SingleLane {
  struct Peers {
    bool active;

    [[nodiscard]] bool leads() const { return active; }

    template <class T>
    [[nodiscard]] T sum(const T& value) const {
      return value;
    }
  };

  static bool any(bool vote) { return vote; }
  static int block() { return 0; }

  template <class Key>
  static Peers peers(Key /*key*/, bool active) {
    return {active};
  }

  template <class Value, class Body>
  static BACKLIT_HD void share_out(const Vec2<bool>& wanted, const Value& value, const Body& body) {
    if (wanted.x) body(value, 0);
    if (wanted.y) body(value, 1);
  }
};

/// A body that sums has a method `use_private_sums`, which this calls on the thread's own copy.
template <class Body>
Body for_this_thread(Body body) {
  if constexpr (requires { body.use_private_sums(); }) body.use_private_sums();
  return body;
}

/// Up to `kBatchSize` pixels that follow each other in a row.
struct Run {
  Pixel first;
  int count;

  BACKLIT_HD Pixel operator[](int i) const {
    return {first.index + i, first.image, first.x + i, first.y, true};
  }
};

BACKLIT_HD bool all_empty(const int* triangles, int count) {
  int signs = -1;
  for (int i = 0; i < count; ++i) signs &= triangles[i];
  return signs < 0;
}

/// Sums the terms of consecutive pixels that show one triangle, and hands in only the totals.
template <class Real, int N>
class CornerSums {
 public:
  BACKLIT_HD explicit CornerSums(const Accumulator<Real>& accumulator)
      : accumulator_(accumulator) {}

  [[nodiscard]] BACKLIT_HD int triangle() const { return triangle_; }

  BACKLIT_HD void start(int triangle, const Corners<int64_t>& rows) {
    hand_in();
    triangle_ = triangle;
    rows_ = rows;
    totals_ = {};
  }

  BACKLIT_HD void add(const Corners<Vec<Real, N>>& terms) { totals_ += terms; }

  BACKLIT_HD void hand_in() const {
    if (triangle_ < 0) return;
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) accumulator_.add_row(rows_[k], totals_[k]);
  }

 private:
  Accumulator<Real> accumulator_;
  int triangle_ = -1;
  Corners<int64_t> rows_{};
  Corners<Vec<Real, N>> totals_{};
};

template <class Body>
void visit_singly(const Body& body, Run run) {
  vectorized([&] {
    const Body local = body;  // No store can be taken to change it.
    for (int i = 0; i < run.count; ++i) local(run[i], SingleLane{});
  });
}

/// Runs a body on the pixels of a run. The busiest bodies have overloads that work in stages.
template <class Body>
void visit(const Body& body, Run run) {
  visit_singly(body, run);
}

/// The runs do not depend on the number of threads.
template <class Body>
void for_each_pixel(Cpu& cpu, const Extent& extent, const Body& body) {
  parallel_for(cpu, extent.count(), 8192, [&](int64_t begin, int64_t end) {
    const Body local = for_this_thread(body);
    for (int64_t row = begin / extent.width; row * extent.width < end; ++row) {
      const auto image = static_cast<int>(row / extent.height);
      const auto y = static_cast<int>(row % extent.height);
      const int64_t first = row * extent.width;
      const int64_t stop = min(end, first + extent.width);
      for (int64_t index = max(begin, first); index < stop; index += kBatchSize) {
        visit(local, Run{{index, image, static_cast<int>(index - first), y, true},
                         static_cast<int>(min<int64_t>(stop - index, kBatchSize))});
      }
    }
  });
}

}  // namespace backlit::mesh
