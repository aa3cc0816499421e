// The work of `texture`, for either back end.
#pragma once

#include "core/checks.h"
#include "core/summation.h"
#include "mesh/texture/mips.h"
#include "mesh/texture/sampler.h"

namespace backlit::mesh {

/// A texture and how to filter it, checked.
struct Texture {
  /// Refuses sizes that the sampler cannot take, and `mips` that are not whole levels.
  Texture(const Checks& check, const Array& texels, const Array& mips,
          const TextureOptions& options, bool has_derivatives);

  /// Calls `body(sampler)` with the sampler for these texels.
  template <class Body>
  void with_sampler(const Body& body) const {
    if (options.boundary == Boundary::Cube) with_sampler<true>(body);
    else with_sampler<false>(body);
  }

  template <bool kCube, class Body>
  void with_sampler(const Body& body) const {
    with_real(texels.dtype, [&]<class Real>() {
      with_group_width<Real>(channels, [&]<int N>() { body(sampler<Real, N, kCube>()); });
    });
  }

  template <class Real, int N, bool kCube>
  [[nodiscard]] Sampler<Real, N, kCube> sampler() const {
    return {{levels, options.filter, options.boundary, has_derivatives},
            texels.data,
            mips.data,
            texels.dtype,
            channels / N,
            texels.shape[0] == 1};
  }

  /// Runs an adjoint that adds to `sums`, and fills the gradients of the texels and the mips.
  template <class Backend, class Real, class Adjoint>
  void sum_gradients(Backend& backend, Summation<Real>& summation, const MutableArray& grad_texels,
                     MutableArray grad_mips, TexelGradients<Real>& sums,
                     const Adjoint& adjoint) const {
    const bool folds = options.built_mips && levels.last > 0 && grad_texels && channels > 0;
    if (folds) grad_mips = {backend.template scratch<Real>(mips.shape.count()), mips.shape};
    summation.into(grad_texels, sums.base);
    summation.into(grad_mips, sums.mips);
    summation.run(adjoint, [&] {
      if (!folds) return;
      build_levels_backward(
          backend, MipChainGradient<Real>{levels, channels, sums.base.sums, sums.mips.sums});
    });
  }

  Array texels;
  Array mips;
  TextureOptions options;
  bool has_derivatives;
  MipLevels levels;
  int channels;
};

template <class Backend>
void fill_mips(Backend& backend, const MipLevels& levels, const Array& texels,
               const MutableArray& mips) {
  if (mips.shape.count() == 0) return;
  with_reader(texels, [&]<class Reader>(const Reader& reader) {
    build_levels(backend, MipChain<Reader>{levels, static_cast<int>(texels.shape[-1]), reader,
                                           mips.as<typename MipChain<Reader>::Stored>()});
  });
}

void declare_filtering(Table& t, const TextureOptions& options);

void check_mip_gradient(const Checks& check, const TextureOptions& options, const Array& grad_mips);

/// The arrays that hold the queries, or their gradients.
template <class Real, class Pointer>
struct QueryArrays {
  Pointer uv;
  Pointer derivatives;
  Pointer level_bias;

  [[nodiscard]] BACKLIT_HD bool any() const {
    return uv != nullptr || derivatives != nullptr || level_bias != nullptr;
  }

  [[nodiscard]] BACKLIT_HD TextureQuery<Real> load(int64_t pixel, bool cube) const {
    TextureQuery<Real> query{};
    if (cube) {
      query.coordinates = load_row<3>(uv, pixel);
      if (derivatives != nullptr) {
        const Vec<Real, 6> d = load_row<6>(derivatives, pixel);
        query.per_x = {d[0], d[2], d[4]};
        query.per_y = {d[1], d[3], d[5]};
      }
    } else {
      query = flat_query(load_row<2>(uv, pixel),
                         derivatives != nullptr ? load_row<4>(derivatives, pixel) : Vec4<Real>{});
    }
    if (level_bias != nullptr) query.level_bias = level_bias[pixel];
    return query;
  }

  BACKLIT_HD void store(int64_t pixel, bool cube, const TextureQuery<Real>& query) const {
    const auto [at, dx, dy, bias] = query;
    if (uv != nullptr) {
      if (cube) store_row(uv, pixel, at);
      else store_row(uv, pixel, Vec2<Real>{at.x, at.y});
    }
    if (derivatives != nullptr) {
      if (cube) store_row(derivatives, pixel, Vec<Real, 6>{dx.x, dy.x, dx.y, dy.y, dx.z, dy.z});
      else store_row(derivatives, pixel, flat_derivatives(query));
    }
    if (level_bias != nullptr) level_bias[pixel] = bias;
  }
};

template <class Sampler>
struct SampleTexture {
  static constexpr int kRegisters = Sampler::kIsCube ? 64 : 48;
  using Usual = SampleTexture<typename Sampler::Usual>;
  using Real = typename Sampler::Real;

  Sampler sampler;
  QueryArrays<Real, const Real*> queries;
  Real* colors;

  [[nodiscard]] BACKLIT_HD bool is_usual() const { return sampler.is_usual(); }

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes /*lanes*/) const {
    if (!pixel.inside) return;
    const TextureQuery<Real> query = queries.load(pixel.index, Sampler::kIsCube);
    sampler.sample(sampler.addressing.locate(query), pixel, colors);
  }
};

template <class Sampler>
struct SampleTextureBackward {
  static constexpr int kRegisters = Sampler::kIsCube ? 96 : 64;
  using Usual = SampleTextureBackward<typename Sampler::Usual>;
  using Real = typename Sampler::Real;

  Sampler sampler;
  QueryArrays<Real, const Real*> queries;
  const Real* grad_colors;
  QueryArrays<Real, Real*> grad_queries;
  TexelGradients<Real> grad_texels;

  [[nodiscard]] BACKLIT_HD bool is_usual() const {
    return sampler.is_usual() && grad_texels.is_usual();
  }

  void use_private_sums() { grad_texels = grad_texels.for_this_thread(); }

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes lanes) const {
    bool active = pixel.inside && sampler.has_gradient(pixel, grad_colors);
    const TextureQuery<Real> query =
        active ? queries.load(pixel.index, Sampler::kIsCube) : TextureQuery<Real>{};
    const TextureLocation<Real> location =
        active ? sampler.addressing.locate(query) : TextureLocation<Real>{};
    active = active && location.face >= 0;

    if (pixel.inside && grad_queries.any() && !grad_texels.measuring()) {
      grad_queries.store(pixel.index, Sampler::kIsCube,
                         active ? sampler.query_backward(query, location, pixel, grad_colors)
                                : TextureQuery<Real>{});
    }
    if (grad_texels.wanted())
      sampler.texels_backward(location, pixel, grad_colors, active, grad_texels, lanes);
  }
};

/// Instantiates a back end's schedule for `Body<Sampler>`, with every flat or every cube sampler.
#define BACKLIT_FOR_EACH_SAMPLER(Backend, Body, kCube)                                          \
  template void for_each_pixel(Backend&, const Extent&, const Body<Sampler<float, 1, kCube>>&); \
  template void for_each_pixel(Backend&, const Extent&, const Body<Sampler<float, 2, kCube>>&); \
  template void for_each_pixel(Backend&, const Extent&, const Body<Sampler<float, 3, kCube>>&); \
  template void for_each_pixel(Backend&, const Extent&, const Body<Sampler<float, 4, kCube>>&); \
  template void for_each_pixel(Backend&, const Extent&, const Body<Sampler<double, 1, kCube>>&)

}  // namespace backlit::mesh
