// Filtered lookups in a texture, and their adjoint. Channels go in groups of N. A `Location` is a
// `TextureLocation` or an `AddressedLocation`.
#pragma once

#include "mesh/pixels.h"
#include "mesh/stored.h"
#include "mesh/texture/addressing.h"

namespace backlit::mesh {

/// Where the gradients of the texels go.
template <class Real>
struct TexelGradients {
  Accumulator<Real> base;
  Accumulator<Real> mips;

  [[nodiscard]] BACKLIT_HD bool wanted() const { return base || mips; }
  [[nodiscard]] BACKLIT_HD bool measuring() const { return base.measuring() || mips.measuring(); }

  [[nodiscard]] BACKLIT_HD bool is_usual() const { return base.is_atomic() && mips.is_atomic(); }

  [[nodiscard]] TexelGradients for_this_thread() const {
    return {base.for_this_thread(), mips.for_this_thread()};
  }
};

/// With `kUsual`, it is known that it `is_usual`, and that its gradients are summed by atomics.
template <class T, int N, bool kCube, bool kUsual = false>
struct Sampler {
  using Real = T;
  using Color = Vec<Real, N>;
  static constexpr bool kIsCube = kCube;
  static constexpr bool kIsUsual = kUsual;
  using Usual = Sampler<T, N, kCube, !kCube && N >= 3>;

  Addressing<Real, kCube, kUsual> addressing;
  const void* base;
  const void* mips;
  Dtype dtype;
  int group_count;
  bool shared;  ///< Whether all images use the one texture.

  [[nodiscard]] BACKLIT_HD bool is_usual() const {
    return dtype == Dtype::Float32 && group_count == 1 && addressing.misses_no_texel();
  }

  [[nodiscard]] BACKLIT_HD int groups() const { return kUsual ? 1 : group_count; }

  /// Writes a pixel of `colors`.
  template <class Location>
  BACKLIT_HD void sample(Location location, const Pixel& pixel, Real* colors) const {
    if (kCube && location.face < 0) return clear(pixel, colors);
    BACKLIT_DO_NOT_UNROLL
    for (int group = 0, end = groups(); group < end; ++group) {
#if defined(__CUDA_ARCH__)
      // There is nearly always one group. Hoisting both levels' addresses out of this loop would
      // spill registers, so the compiler is told that the level may have changed.
      if (!kUsual) asm volatile("" : "+r"(location.level));
#endif
      Color color = filter(location, pixel, location.level, group);
      if (location.blend > 0) {
        color += location.blend * (filter(location, pixel, location.level + 1, group) - color);
      }
      store_row(colors, pixel.index * groups() + group, color);
    }
  }

  BACKLIT_HD void clear(const Pixel& pixel, Real* colors) const {
    BACKLIT_DO_NOT_UNROLL
    for (int group = 0, end = groups(); group < end; ++group) {
      store_row(colors, pixel.index * groups() + group, Color{});
    }
  }

  /// Whether any gradient arrives at a pixel.
  [[nodiscard]] BACKLIT_HD bool has_gradient(const Pixel& pixel, const Real* grad_colors) const {
    BACKLIT_DO_NOT_UNROLL
    for (int group = 0, end = groups(); group < end; ++group) {
      if (!is_zero(load_row<N>(grad_colors, pixel.index * groups() + group))) return true;
    }
    return false;
  }

  /// The gradient of the query, for a pixel with a valid location.
  template <class Location>
  [[nodiscard]] BACKLIT_HD TextureQuery<Real> query_backward(const TextureQuery<Real>& query,
                                                             const Location& location,
                                                             const Pixel& pixel,
                                                             const Real* grad_colors) const {
    if (!kUsual && addressing.filter == Filter::Nearest) return {};
    const auto [s, t, level] = slopes(location, pixel, 0, groups(), [&](int group) {
      return load_row<N>(grad_colors, pixel.index * groups() + group);
    });
    return addressing.locate_backward(query, {s, t}, level);
  }

  /// One channel's slopes in s, in t and in the level.
  template <class Location>
  [[nodiscard]] BACKLIT_HD Vec3<Real> slopes(const Location& location, const Pixel& pixel,
                                             int group) const {
    static_assert(N == 1);
    return slopes(location, pixel, group, group + 1, [](int /*group*/) { return Color{1}; });
  }

  /// Hands in the gradient of the texels. Lanes with the same footprint sum their terms first.
  template <class Location, class Lanes>
  BACKLIT_BODY void texels_backward(const Location& location, const Pixel& pixel,
                                    const Real* grad_colors, bool active,
                                    const TexelGradients<Real>& grad_texels, Lanes lanes) const {
    BACKLIT_DO_NOT_UNROLL
    for (int step = 0; step < 2; ++step) {
      if (!lanes.any(active)) return;
      const int level = active ? location.level + step : 0;
      const Footprint<Real> footprint = addressing.footprint(location, level);
      const Vec4<Real> weights =
          (step == 0 ? 1 - location.blend : location.blend) * footprint.weights();
      Accumulator<Real> sums = level == 0 ? grad_texels.base : grad_texels.mips;
      if (kUsual) sums.mode = SumMode::Atomic;
      const auto peers = lanes.peers(footprint.cell, active && sums);

      BACKLIT_DO_NOT_UNROLL
      for (int group = 0, end = groups(); group < end; ++group) {
        const Color grad =
            active ? load_row<N>(grad_colors, pixel.index * groups() + group) : Color{};
        const Vec4<Color> terms = peers.sum(
            Vec4<Color>{weights.x * grad, weights.y * grad, weights.z * grad, weights.w * grad});
        if (!peers.leads()) continue;
        const int64_t first = first_row(pixel, level, group);
        BACKLIT_UNROLL
        for (int k = 0; k < 4; k += 2) {
          const int left = footprint.texels[k];
          const int right = footprint.texels[k + 1];
          if constexpr (kUsual && kHasPairAtomics<Real, N>) {
            const int texels = addressing.levels.width(level) * addressing.levels.height(level);
            if (right == left + 1 && right + 1 < texels) [[likely]] {
              sums.add_pair_of_rows(first + left, terms[k], terms[k + 1]);
              continue;
            }
          }
          if (footprint.has(k)) sums.add_row(first + int64_t{left} * groups(), terms[k]);
          if (footprint.has(k + 1)) sums.add_row(first + int64_t{right} * groups(), terms[k + 1]);
        }
      }
      active = active && location.blend > 0;
    }
  }

  /// The row that holds a group of the first texel of the pixel's texture, in a level's array.
  [[nodiscard]] BACKLIT_HD int64_t first_row(const Pixel& pixel, int level, int group) const {
    return addressing.first_row(shared ? 0 : pixel.image, level) * groups() + group;
  }

 private:
  [[nodiscard]] BACKLIT_HD Vec4<Color> texels(const Footprint<Real>& footprint, const Pixel& pixel,
                                              int level, int group) const {
    return read_stored<Real>(
        level > 0 ? mips : base, kUsual ? Dtype::Float32 : dtype, [&](auto reader) {
          const auto* first =
              reinterpret_cast<const char*>(reader.data + first_row(pixel, level, group) * N);
          const auto stride = static_cast<uint32_t>(groups() * N * sizeof(*reader.data));
          Vec4<Color> values;
          BACKLIT_UNROLL
          for (int k = 0; k < 4; ++k) {
            // In bytes, the address is one widening multiply-add.
            const uint64_t offset = uint64_t{static_cast<uint32_t>(footprint.texels[k])} * stride;
            reader.data = reinterpret_cast<decltype(reader.data)>(first + offset);
            values[k] = footprint.has(k) ? reader.template row<N>(0) : Color{};
          }
          return values;
        });
  }

  template <class Location>
  [[nodiscard]] BACKLIT_HD Color filter(const Location& location, const Pixel& pixel, int level,
                                        int group) const {
    const Footprint<Real> footprint = addressing.footprint(location, level);
    const Vec4<Real> weights = footprint.weights();
    const Vec4<Color> values = texels(footprint, pixel, level, group);
    return weights.x * values.x + weights.y * values.y + weights.z * values.z +
           weights.w * values.w;
  }

  /// The slopes of the sum of the groups from `first` up to `end`, each times `weights(group)`.
  template <class Location, class Weights>
  [[nodiscard]] BACKLIT_HD Vec3<Real> slopes(const Location& location, const Pixel& pixel,
                                             int first, int end, const Weights& weights) const {
    const Vec3<Real> fine = level_slopes(location, pixel, location.level, first, end, weights);
    Vec3<Real> change{};
    if (location.blend > 0) {
      change = level_slopes(location, pixel, location.level + 1, first, end, weights) - fine;
    }
    const Vec3<Real> blended = fine + location.blend * change;
    return {blended.x, blended.y, change.z};
  }

  /// That sum's slopes in s and t in one level, and its value.
  template <class Location, class Weights>
  [[nodiscard]] BACKLIT_HD Vec3<Real> level_slopes(const Location& location, const Pixel& pixel,
                                                   int level, int first, int end,
                                                   const Weights& weights) const {
    const Footprint<Real> footprint = addressing.footprint(location, level);
    Vec4<Real> products{};
    BACKLIT_DO_NOT_UNROLL
    for (int group = first; group < end; ++group) {
      const Color grad = weights(group);
      const Vec4<Color> values = texels(footprint, pixel, level, group);
      products +=
          {dot(grad, values.x), dot(grad, values.y), dot(grad, values.z), dot(grad, values.w)};
    }
    const Vec2<Real> slope = addressing.size(level) * footprint.slope(products);
    return {slope.x, slope.y, dot(footprint.weights(), products)};
  }
};

}  // namespace backlit::mesh
