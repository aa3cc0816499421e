#include "remesh/surface.h"

#include <algorithm>

namespace backlit::remesh {

std::vector<int> Surface::twins() const {
  const int count = 3 * triangle_count();
  std::vector<std::pair<int64_t, int>> edges(count);
  for (int h = 0; h < count; ++h) {
    edges[h] = {int64_t{min(start(h), end(h))} << 32 | max(start(h), end(h)), h};
  }
  std::ranges::sort(edges);

  std::vector<int> twins(count, -1);
  for (int first = 0, last = 0; first < count; first = last) {
    while (last < count && edges[last].first == edges[first].first) ++last;
    if (last - first != 2) continue;
    const int a = edges[first].second;
    const int b = edges[first + 1].second;
    if (start(a) == start(b) || a / 3 == b / 3) continue;
    twins[a] = b;
    twins[b] = a;
  }
  return twins;
}

}  // namespace backlit::remesh
