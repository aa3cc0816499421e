#include "mesh/texture/lookups_cpu.h"

#include "core/parallel.h"

namespace backlit::mesh {

// The loop is vectorised only if the modes are constants.
template <Filter kFilter, Boundary kBoundary>
void Lookups::address(const MipLevels& levels, bool has_derivatives, int count) {
  constexpr bool kMips = kFilter > Filter::Linear;
  vectorized([&] {
    const Addressing<float, false> addressing{levels, kFilter, kBoundary, has_derivatives};
    const int end = count;
    for (int i = 0; i < end; ++i) {
      const TextureLocation<float> location = addressing.locate(query<kMips>(i));
      fine_.set(i, addressing.footprint(location, location.level));
      if constexpr (kMips) {
        coarse_.set(i, addressing.footprint(location, location.level + 1));
        level_.set(i, location.level);
        blend_.set(i, location.blend);
      }
    }
  });
}

template <Filter kFilter>
void Lookups::address(const Addressing<float, false>& addressing, int count) {
  const auto& [levels, filter, boundary, has_derivatives] = addressing;
  if (boundary == Boundary::Wrap) address<kFilter, Boundary::Wrap>(levels, has_derivatives, count);
  else if (boundary == Boundary::Clamp)
    address<kFilter, Boundary::Clamp>(levels, has_derivatives, count);
  else address<kFilter, Boundary::Zero>(levels, has_derivatives, count);
}

void Lookups::address(const Addressing<float, false>& addressing, int count) {
  switch (addressing.filter) {
    case Filter::Nearest:
      return address<Filter::Nearest>(addressing, count);
    case Filter::Linear:
      return address<Filter::Linear>(addressing, count);
    case Filter::LinearMipmapNearest:
      return address<Filter::LinearMipmapNearest>(addressing, count);
    case Filter::LinearMipmapLinear:
      return address<Filter::LinearMipmapLinear>(addressing, count);
  }
}

}  // namespace backlit::mesh
