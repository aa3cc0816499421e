// The light that one pixel's surface sends to the eye, and its adjoint.
//
// Light that the specular layer of a dielectric does not reflect reaches the diffuse base, so no
// surface gives back more than it gets. The environment is split into its mean over the lobe and
// the lobe's albedo (Karis 2013, "Real Shading in Unreal Engine 4").
#pragma once

#include "backlit/shading.h"
#include "core/arithmetic.h"
#include "core/tangent.h"
#include "mesh/materials/brdf.h"
#include "mesh/materials/equirect.h"

namespace backlit::shading {

/// What a pixel shows, or the gradient of that.
template <class Real>
struct Surface {
  Vec3<Real> base_color, normal, position;
  Real metallic, roughness, occlusion;
  Vec3<Real> emission;
};

template <class Real>
BACKLIT_HD Surface<Real> load_surface(const SurfaceArrays<const Real*>& arrays, int64_t i,
                                      Real no_occlusion = 1) {
  return {load_row<3>(arrays.base_color, i),
          load_row<3>(arrays.normals, i),
          load_row<3>(arrays.positions, i),
          arrays.metallic[i],
          arrays.roughness[i],
          arrays.occlusion != nullptr ? arrays.occlusion[i] : no_occlusion,
          arrays.emission != nullptr ? load_row<3>(arrays.emission, i) : Vec3<Real>{}};
}

template <class Real>
struct Lights : LightArrays<const Real*> {
  Vec2<int> environment_size, prefiltered_size;  ///< Rows and columns.
  int roughnesses, lamp_count;

  /// Level 0 is the environment itself, and the one after the roughest is its irradiance.
  [[nodiscard]] BACKLIT_HD Equirect<Real> level(int i) const {
    if (i == 0) return {this->environment, environment_size.x, environment_size.y};
    const auto [height, width] = prefiltered_size;
    return {this->prefiltered, height, width, (i - 1) * height * width};
  }
};

/// The way from a point to an eye or a lamp.
template <class Real>
struct Sightline : Normalized<Real, 3> {
  Vec4<Real> end;
  Vec3<Real> start;

  BACKLIT_HD Sightline(const Vec3<Real>& start, const Vec4<Real>& end)
      : Normalized<Real, 3>(Vec3<Real>{end.x, end.y, end.z} - end.w * start),
        end(end),
        start(start) {}

  [[nodiscard]] BACKLIT_HD Real falloff() const {
    return end.w != 0 ? this->inverse_length * this->inverse_length : 1;
  }

  /// Adds to the gradient of the start, and returns that of the end.
  BACKLIT_HD Vec4<Real> backward(const Vec3<Real>& grad_unit, Real grad_falloff,
                                 Vec3<Real>& grad_start) const {
    Vec3<Real> grad = Normalized<Real, 3>::backward(grad_unit);
    if (end.w != 0) grad -= (2 * grad_falloff * falloff() * this->inverse_length) * this->unit;
    grad_start -= end.w * grad;
    return {grad.x, grad.y, grad.z, end.w != 0 ? -dot(grad, start) : 0};
  }
};

/// The light that a surface gathers, as brdf.h divides it; or the gradient of that.
template <class Real>
struct Gathered {
  Vec3<Real> per_f0, bias, diffuse;

  BACKLIT_HD void add(const Vec3<Real>& weights, const Vec3<Real>& light) {
    per_f0 += weights.x * light;
    bias += weights.y * light;
    diffuse += weights.z * light;
  }

  // For a gradient, the adjoints of `add`.
  [[nodiscard]] BACKLIT_HD Vec3<Real> of_weights(const Vec3<Real>& light) const {
    return {dot(per_f0, light), dot(bias, light), dot(diffuse, light)};
  }
  [[nodiscard]] BACKLIT_HD Vec3<Real> of_light(const Vec3<Real>& weights) const {
    return weights.x * per_f0 + weights.y * bias + weights.z * diffuse;
  }
};

template <class Real>
class ShadedPixel {
  /// A number with its derivatives by n.v and by the roughness.
  using Pair = Dual<Real, Vec2<Real>>;

 public:
  BACKLIT_HD ShadedPixel(const Surface<Real>& surface, const Lights<Real>& lights, int image,
                         int64_t index)
      : surface_(surface),
        lights_(lights),
        index_(index),
        image_(image),
        normal_(surface.normal),
        view_(surface.position, load_row<4>(lights.eyes, image)),
        facing_(dot(normal_.unit, view_.unit)),
        nv_(max(facing_, kLeastCosine)),
        metallic_(clamp<Real>(surface.metallic, 0, 1)),
        roughness_(clamp<Real>(surface.roughness, 0, 1)) {}

  [[nodiscard]] BACKLIT_HD bool exists() const { return normal_.inverse_length > 0; }

  [[nodiscard]] BACKLIT_HD Vec3<Real> radiance() const {
    const Reflectance<Real> reflected = albedo(nv_, roughness_);
    Gathered<Real> light{};
    if (lights_.environment != nullptr) {
      const Ambient ambient(*this);
      light.add(surface_.occlusion * Vec3<Real>{reflected.per_f0, reflected.bias, 0},
                ambient.specular());
      light.diffuse += surface_.occlusion * ambient.diffuse.value;
    }
    for (int i = 0; i < lights_.lamp_count; ++i) {
      const Lamp lamp(*this, i);
      if (!lamp.shines()) continue;
      const auto [per_f0, bias] = specular(lamp.angles, roughness_);
      light.add({per_f0, bias, kPerPi * lamp.angles.nl},
                (lamp.visibility * lamp.way.falloff()) * lamp.color);
    }
    return f0() * light.per_f0 + light.bias +
           ((1 - metallic_) * transmitted(reflected)) * surface_.base_color * light.diffuse +
           surface_.emission;
  }

  /// Returns the surface's gradient, and hands the terms of the lights' to `sums`. Every pixel
  /// makes the same calls, whether or not it is `active`, so that a warp can sum them.
  template <class Sums>
  BACKLIT_HD Surface<Real> backward(const Vec3<Real>& grad, bool active, const Sums& sums) const {
    const Reflectance<Pair> reflected = albedo(Pair{nv_, {1, 0}}, Pair{roughness_, {0, 1}});
    const Pair through = transmitted(reflected);
    const Gathered<Real> grad_light{grad * f0(), grad,
                                    ((1 - metallic_) * through.value) * grad * surface_.base_color};

    Adjoints adjoints{};
    if (lights_.environment != nullptr)
      ambient_backward(reflected, grad_light, active, sums, adjoints);
    for (int i = 0; i < lights_.lamp_count; ++i)
      lamp_backward(i, grad_light, active, sums, adjoints);

    const Vec3<Real> grad_f0 = grad * adjoints.light.per_f0;
    const Vec3<Real> grad_diffuse = grad * adjoints.light.diffuse;
    const Real grad_base = dot(grad_diffuse, surface_.base_color);
    adjoints.nv_and_roughness += ((1 - metallic_) * grad_base) * through.tangent;
    const Real grad_metallic =
        dot(grad_f0, surface_.base_color - dielectric_f0()) - through.value * grad_base;

    if (facing_ > kLeastCosine) adjoints.facing += adjoints.nv_and_roughness.x;
    const Vec3<Real> grad_view = adjoints.view + adjoints.facing * normal_.unit;
    sums.eye(image_, active, view_.backward(grad_view, 0, adjoints.position));
    return {metallic_ * grad_f0 + ((1 - metallic_) * through.value) * grad_diffuse,
            normal_.backward(adjoints.normal + adjoints.facing * view_.unit),
            adjoints.position,
            metallic_ == surface_.metallic ? grad_metallic : 0,
            roughness_ == surface_.roughness ? adjoints.nv_and_roughness.y : 0,
            adjoints.occlusion,
            grad};
  }

 private:
  /// Interpolated and mapped normals may turn from the eye.
  static constexpr Real kLeastCosine = 1e-3;
  static constexpr Real kPerPi = 1 / std::numbers::pi;

  /// What the lights' adjoints add to.
  struct Adjoints {
    Gathered<Real> light;  ///< Not a gradient: the material's needs the light itself.
    Vec3<Real> normal, view, position;
    Vec2<Real> nv_and_roughness;
    Real facing, occlusion;
  };

  /// The environment round the peak of the lobe in two levels, and round the normal.
  struct Ambient {
    RoundLobe<Pair> lobe;
    Vec3<Real> to_mirror;  ///< From the normal.
    Longitudes<Real> peak, up;
    Pair depth;  ///< In levels.
    int level;
    Real blend;
    Probe<Real> smoother, rougher, diffuse;

    BACKLIT_HD explicit Ambient(const ShadedPixel& pixel)
        : lobe(round_lobe(Pair{pixel.nv_, {1, 0}}, Pair{pixel.roughness_, {0, 1}})),
          to_mirror((2 * pixel.facing_ - 1) * pixel.normal_.unit - pixel.view_.unit),
          peak(pixel.normal_.unit + lobe.mirror_share.value * to_mirror),
          up(pixel.normal_.unit),
          depth(eased(static_cast<Real>(pixel.lights_.roughnesses) * lobe.roughness)),
          level(static_cast<int>(clamp<Real>(depth.value, 0, pixel.lights_.roughnesses - 1))),
          blend(depth.value - level),
          smoother(pixel.lights_.level(level), peak.place()),
          rougher(pixel.lights_.level(level + 1), peak.place()),
          diffuse(pixel.lights_.level(pixel.lights_.roughnesses + 1), up.place()) {}

    /// A lobe's width is the square of the roughness, so near a mirror there is hardly any blur.
    static BACKLIT_HD Pair eased(const Pair& x) { return x.value < 1 ? x * x : x; }

    [[nodiscard]] BACKLIT_HD Vec3<Real> specular() const {
      return smoother.value + blend * (rougher.value - smoother.value);
    }
  };

  struct Lamp {
    Sightline<Real> way;
    Normalized<Real, 3> half;
    Vec3<Real> chord, color;
    Real visibility;
    Angles<Real> angles;

    BACKLIT_HD Lamp(const ShadedPixel& pixel, int i)
        : way(pixel.surface_.position, load_row<4>(pixel.lights_.lamps, i)),
          half(way.unit + pixel.view_.unit),
          chord(pixel.normal_.unit - half.unit),
          color(load_row<3>(pixel.lights_.lamp_colors, i)),
          visibility(pixel.lights_.visibility != nullptr
                         ? pixel.lights_.visibility[pixel.index_ * pixel.lights_.lamp_count + i]
                         : 1),
          angles{pixel.nv_, dot(pixel.normal_.unit, way.unit), dot(pixel.view_.unit, half.unit),
                 dot(chord, chord)} {}

    [[nodiscard]] BACKLIT_HD bool shines() const { return angles.nl > 0; }
  };

  static BACKLIT_HD Vec3<Real> dielectric_f0() { return Real(kDielectric) * Vec3<Real>{1, 1, 1}; }

  [[nodiscard]] BACKLIT_HD Vec3<Real> f0() const {
    return (1 - metallic_) * dielectric_f0() + metallic_ * surface_.base_color;
  }

  /// The share of the light that gets through a dielectric's specular layer.
  template <class Number>
  static BACKLIT_HD Number transmitted(const Reflectance<Number>& reflected) {
    return Real(1) - (Real(kDielectric) * reflected.per_f0 + reflected.bias);
  }

  template <class Sums>
  BACKLIT_HD void ambient_backward(const Reflectance<Pair>& reflected, const Gathered<Real>& grad,
                                   bool active, const Sums& sums, Adjoints& adjoints) const {
    const Ambient ambient(*this);
    const Real occlusion = surface_.occlusion;
    const Vec3<Real> weights{reflected.per_f0.value, reflected.bias.value, 0};
    adjoints.light.add(occlusion * weights, ambient.specular());
    adjoints.light.diffuse += occlusion * ambient.diffuse.value;

    const Vec3<Real> grad_weights = grad.of_weights(ambient.specular());
    adjoints.occlusion = dot(grad_weights, weights) + dot(grad.diffuse, ambient.diffuse.value);
    adjoints.nv_and_roughness += occlusion * (grad_weights.x * reflected.per_f0.tangent +
                                              grad_weights.y * reflected.bias.tangent);

    const Vec3<Real> grad_specular = occlusion * grad.of_light(weights);
    const Vec3<Real> grad_rougher = ambient.blend * grad_specular;
    const Vec3<Real> grad_smoother = grad_specular - grad_rougher;
    const Vec3<Real> grad_peak =
        ambient.peak.backward(ambient.smoother.place_backward(grad_smoother) +
                              ambient.rougher.place_backward(grad_rougher));
    const Vec3<Real> grad_mirror = ambient.lobe.mirror_share.value * grad_peak;
    adjoints.nv_and_roughness +=
        dot(grad_peak, ambient.to_mirror) * ambient.lobe.mirror_share.tangent +
        dot(grad_specular, ambient.rougher.value - ambient.smoother.value) * ambient.depth.tangent;
    adjoints.facing += 2 * dot(grad_mirror, normal_.unit);
    adjoints.view -= grad_mirror;
    adjoints.normal +=
        grad_peak + (2 * facing_ - 1) * grad_mirror +
        ambient.up.backward(ambient.diffuse.place_backward(occlusion * grad.diffuse));

    sums.texels(ambient.level > 0, ambient.smoother, active, grad_smoother);
    sums.texels(true, ambient.rougher, active, grad_rougher);
    sums.texels(true, ambient.diffuse, active, occlusion * grad.diffuse);
  }

  template <class Sums>
  BACKLIT_HD void lamp_backward(int i, const Gathered<Real>& grad, bool active, const Sums& sums,
                                Adjoints& adjoints) const {
    const Lamp lamp(*this, i);
    Vec4<Real> grad_lamp{};
    Vec3<Real> grad_color{};
    Real grad_visibility = 0;
    if (active && lamp.shines()) {
      using Five = Dual<Real, Vec<Real, 5>>;
      const auto [nv, nl, vh, chord] = lamp.angles;
      const auto variable = [](Real value, int axis) {
        return Five{value, one_hot<Real, 5>(axis)};
      };
      const auto [per_f0, bias] = specular(
          Angles<Five>{variable(nv, 0), variable(nl, 1), variable(vh, 2), variable(chord, 3)},
          variable(roughness_, 4));
      const Vec3<Real> weights{per_f0.value, bias.value, kPerPi * nl};
      const Real strength = lamp.visibility * lamp.way.falloff();
      adjoints.light.add(weights, strength * lamp.color);

      const Vec3<Real> grad_light = grad.of_light(weights);
      grad_color = strength * grad_light;
      grad_visibility = lamp.way.falloff() * dot(grad_light, lamp.color);
      const Vec3<Real> grad_weights = grad.of_weights(strength * lamp.color);
      const Vec<Real, 5> g = grad_weights.x * per_f0.tangent + grad_weights.y * bias.tangent;
      const Real grad_nl = g[1] + kPerPi * grad_weights.z;
      const Vec3<Real> grad_sum = lamp.half.backward(g[2] * view_.unit - (2 * g[3]) * lamp.chord);
      adjoints.nv_and_roughness += {g[0], g[4]};
      adjoints.normal += grad_nl * lamp.way.unit + (2 * g[3]) * lamp.chord;
      adjoints.view += g[2] * lamp.half.unit + grad_sum;
      grad_lamp =
          lamp.way.backward(grad_nl * normal_.unit + grad_sum,
                            lamp.visibility * dot(grad_light, lamp.color), adjoints.position);
    }
    sums.lamp(i, active && lamp.shines(), grad_lamp, grad_color);
    sums.visibility(index_ * lights_.lamp_count + i, grad_visibility);
  }

  Surface<Real> surface_;
  const Lights<Real>& lights_;
  int64_t index_;
  int image_;
  Normalized<Real, 3> normal_;
  Sightline<Real> view_;
  Real facing_, nv_, metallic_, roughness_;
};

}  // namespace backlit::shading
