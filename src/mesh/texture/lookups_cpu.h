// A batch of queries to a flat float32 texture, which the CPU addresses in vector code.
#pragma once

#include "core/columns.h"
#include "mesh/texture/addressing.h"

namespace backlit::mesh {

class Lookups {
 public:
  /// `kMips` must say whether the filter uses mip levels, here and below.
  template <bool kMips>
  BACKLIT_HD void ask(int i, const TextureQuery<float>& query) {
    st_.set(i, {query.coordinates.x, query.coordinates.y});
    if constexpr (!kMips) return;
    derivatives_.set(i, flat_derivatives(query));
    level_bias_.set(i, query.level_bias);
  }

  template <bool kMips>
  [[nodiscard]] BACKLIT_HD TextureQuery<float> query(int i) const {
    TextureQuery<float> query = flat_query(st_[i], kMips ? derivatives_[i] : Vec4<float>{});
    if constexpr (kMips) query.level_bias = level_bias_[i];
    return query;
  }

  /// Finds the locations of the first `count` queries.
  void address(const Addressing<float, false>& addressing, int count);

  template <bool kMips>
  [[nodiscard]] BACKLIT_HD AddressedLocation<float> location(int i) const {
    if constexpr (kMips) return {{.level = level_[i], .blend = blend_[i]}, fine_[i], coarse_[i]};
    else return {{}, fine_[i], {}};
  }

 private:
  struct Footprints {
    BACKLIT_HD Footprint<float> operator[](int i) const { return {texels[i], fraction[i]}; }

    BACKLIT_HD void set(int i, const Footprint<float>& footprint) {
      texels.set(i, footprint.texels);
      fraction.set(i, footprint.fraction);
    }

    Column<Vec4<int>> texels;
    Column<Vec2<float>> fraction;
  };

  template <Filter kFilter>
  void address(const Addressing<float, false>& addressing, int count);

  template <Filter kFilter, Boundary kBoundary>
  void address(const MipLevels& levels, bool has_derivatives, int count);

  Column<Vec2<float>> st_;
  Column<Vec4<float>> derivatives_;
  Column<float> level_bias_;
  Column<int> level_;
  Column<float> blend_;
  Footprints fine_;
  Footprints coarse_;
};

}  // namespace backlit::mesh
