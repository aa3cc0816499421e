// The CPU's schedule for per-pixel bodies: runs of pixels in memory order, shared among threads.
#pragma once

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
};

/// A body that sums has a method `use_private_sums`, which this calls on the thread's own copy.
template <class Body>
Body for_this_thread(Body body) {
  if constexpr (requires { body.use_private_sums(); }) body.use_private_sums();
  return body;
}

template <class Body>
void for_each_pixel(Cpu& cpu, const Extent& extent, const Body& body) {
  parallel_for(cpu, extent.count(), 4096, [&](int64_t begin, int64_t end) {
    vectorized([&] {
      const Body local = for_this_thread(body);
      for (int64_t row = begin / extent.width; row * extent.width < end; ++row) {
        const auto image = static_cast<int>(row / extent.height);
        const auto y = static_cast<int>(row % extent.height);
        const int64_t first = row * extent.width;
        const int64_t stop = min(end, first + extent.width);
        for (int64_t index = max(begin, first); index < stop; ++index) {
          local(Pixel{index, image, static_cast<int>(index - first), y, true}, SingleLane{});
        }
      }
    });
  });
}

}  // namespace backlit::mesh
