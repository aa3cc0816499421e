// The three passes of `shade_surfaces`, as bodies for `for_each_pixel`.
#pragma once

#include "mesh/materials/surface.h"
#include "mesh/pixels.h"

namespace backlit::shading {

using mesh::Pixel;

template <class Real>
struct Scene {
  SurfaceArrays<const Real*> surfaces;
  Lights<Real> lights;

  /// One past the picture's border stands in for the first, and its results are not to be used.
  [[nodiscard]] BACKLIT_HD ShadedPixel<Real> at(const Pixel& pixel) const {
    const int64_t index = pixel.inside ? pixel.index : 0;
    return {load_surface(surfaces, index), lights, pixel.image, index};
  }
};

template <class Real>
struct Shade : Scene<Real> {
  static constexpr int kRegisters = 64;

  Real* radiance;

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes /*lanes*/) const {
    if (!pixel.inside) return;
    const ShadedPixel<Real> shaded = this->at(pixel);
    store_row(radiance, pixel.index, shaded.exists() ? shaded.radiance() : Vec3<Real>{});
  }
};

/// Lanes sum their terms for the same texels, lamp or eye before they hand them in.
template <class Real, class Lanes>
struct LightSums {
  const LightArrays<Accumulator<Real>>& grad;
  Real* grad_visibility;

  BACKLIT_BODY void texels(bool prefiltered, const Probe<Real>& probe, bool active,
                           const Vec3<Real>& term) const {
    const Accumulator<Real> sums = prefiltered ? grad.prefiltered : grad.environment;
    active = active && sums && !is_zero(term);
    if (!Lanes::any(active)) return;
    const auto peers = Lanes::peers(probe.cell << 1 | (prefiltered ? 1 : 0), active);
    const auto [a, b, c, d] = probe.weights;
    const auto totals = peers.sum(Vec4<Vec3<Real>>{a * term, b * term, c * term, d * term});
    if (!peers.leads()) return;
    BACKLIT_UNROLL
    for (int k = 0; k < 4; ++k) sums.add_row(probe.rows[k], totals[k]);
  }

  BACKLIT_BODY void lamp(int i, bool active, const Vec4<Real>& place,
                         const Vec3<Real>& color) const {
    add(grad.lamps, i, active, place);
    add(grad.lamp_colors, i, active, color);
  }

  BACKLIT_BODY void eye(int image, bool active, const Vec4<Real>& term) const {
    add(grad.eyes, image, active, term);
  }

  BACKLIT_BODY void visibility(int64_t index, Real term) const {
    if (grad_visibility != nullptr) grad_visibility[index] = term;
  }

 private:
  template <int N>
  static BACKLIT_BODY void add(const Accumulator<Real>& sums, int row, bool active,
                               const Vec<Real, N>& term) {
    if (!sums || !Lanes::any(active)) return;
    const auto peers = Lanes::peers(0, active);
    const Vec<Real, N> total = peers.sum(term);
    if (peers.leads()) sums.for_block(Lanes::block()).add_row(row, total);
  }
};

template <class Real>
struct ShadeBackward : Scene<Real> {
  static constexpr int kRegisters = 128;

  const Real* grad_radiance;
  SurfaceArrays<Real*> grad_surfaces;
  Real* grad_visibility;
  LightArrays<Accumulator<Real>> grad_lights;

  void use_private_sums() {
    auto& [eyes, environment, prefiltered, lamps, lamp_colors, unused] = grad_lights;
    for (auto* sums : {&eyes, &environment, &prefiltered, &lamps, &lamp_colors})
      *sums = sums->for_this_thread();
  }

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes lanes) const {
    const int64_t i = pixel.index;
    const ShadedPixel<Real> shaded = this->at(pixel);
    const Vec3<Real> grad = pixel.inside ? load_row<3>(grad_radiance, i) : Vec3<Real>{};
    const bool active = shaded.exists() && !is_zero(grad);
    Surface<Real> result{};
    if (lanes.any(active) || grad_visibility != nullptr) {
      result = shaded.backward(
          grad, active,
          LightSums<Real, Lanes>{grad_lights, pixel.inside ? grad_visibility : nullptr});
    }
    if (!pixel.inside) return;
    if (!active) result = {};

    const SurfaceArrays<Real*>& to = grad_surfaces;
    if (to.base_color != nullptr) store_row(to.base_color, i, result.base_color);
    if (to.normals != nullptr) store_row(to.normals, i, result.normal);
    if (to.positions != nullptr) store_row(to.positions, i, result.position);
    if (to.metallic != nullptr) to.metallic[i] = result.metallic;
    if (to.roughness != nullptr) to.roughness[i] = result.roughness;
    if (to.occlusion != nullptr) to.occlusion[i] = result.occlusion;
    if (to.emission != nullptr) store_row(to.emission, i, result.emission);
  }
};

/// The `TangentSum` for all the lights' arrays.
template <class Real>
struct LightTangents {
  const LightArrays<const Real*>& tangents;
  Real& total;

  BACKLIT_HD void texels(bool prefiltered, const Probe<Real>& probe, bool /*active*/,
                         const Vec3<Real>& term) const {
    const TangentSum<Real> sum{prefiltered ? tangents.prefiltered : tangents.environment, total};
    for (int k = 0; k < 4; ++k) sum.add_row(probe.rows[k], probe.weights[k] * term);
  }
  BACKLIT_HD void lamp(int i, bool /*active*/, const Vec4<Real>& place,
                       const Vec3<Real>& color) const {
    total += dot(place, load_row<4>(tangents.lamps, i)) +
             dot(color, load_row<3>(tangents.lamp_colors, i));
  }
  BACKLIT_HD void eye(int image, bool /*active*/, const Vec4<Real>& term) const {
    total += dot(term, load_row<4>(tangents.eyes, image));
  }
  BACKLIT_HD void visibility(int64_t index, Real term) const {
    if (tangents.visibility != nullptr) total += term * tangents.visibility[index];
  }
};

template <class Real>
struct ShadeTangent : Scene<Real> {
  static constexpr int kRegisters = 168;

  SurfaceArrays<const Real*> surface_tangents;
  LightArrays<const Real*> light_tangents;
  Real* radiance;

  template <class Lanes>
  BACKLIT_BODY void operator()(const Pixel& pixel, Lanes /*lanes*/) const {
    if (!pixel.inside) return;
    using Flat = Vec<Real, sizeof(Surface<Real>) / sizeof(Real)>;
    const ShadedPixel<Real> shaded = this->at(pixel);
    BACKLIT_DO_NOT_UNROLL
    for (int c = 0; c < 3; ++c) {
      Real total = 0;
      if (shaded.exists()) {
        const Surface<Real> row =
            shaded.backward(one_hot<Real, 3>(c), true, LightTangents<Real>{light_tangents, total});
        total += dot(bit_cast<Flat>(row),
                     bit_cast<Flat>(load_surface<Real>(surface_tangents, pixel.index, 0)));
      }
      radiance[3 * pixel.index + c] = total;
    }
  }
};

/// Instantiates a back end's schedules in one precision.
#define BACKLIT_FOR_EACH_SHADING_PASS(Backend, Real)                                          \
  template void for_each_pixel(Backend&, const Extent&, const shading::Shade<Real>&);         \
  template void for_each_pixel(Backend&, const Extent&, const shading::ShadeBackward<Real>&); \
  template void for_each_pixel(Backend&, const Extent&, const shading::ShadeTangent<Real>&)

}  // namespace backlit::shading
