// The scalar parts of glTF's metallic-roughness BRDF: GGX with Smith's height-correlated masking
// (Heitz 2014) and Schlick's Fresnel term. `Number` may be dual.
//
// Fresnel's term is linear in F0, the reflectance at normal incidence. So whatever the light, a
// surface gives F0 X + Y + diffuse Z, and these functions find what a light adds to X and Y.
#pragma once

#include "core/dual.h"

namespace backlit::shading {

/// F0 for what is not metal.
inline constexpr double kDielectric = 0.04;
/// A lamp has no size, so a mirror would show it nowhere, or infinitely bright.
inline constexpr double kLeastLampRoughness = 0.03;

template <class Number>
struct Reflectance {
  Number per_f0, bias;
};

template <class Number>
BACKLIT_HD Number limited(const Number& x, RealOf<Number> low, RealOf<Number> high) {
  return value_of(x) < low ? Number{low} : value_of(x) > high ? Number{high} : x;
}

/// The cosines between the normal n, the view v, the light l and their half vector h.
template <class Number>
struct Angles {
  Number nv, nl, vh;
  Number nh_chord;  ///< |n - h|², which keeps its digits in a highlight where 1 - n.h would not.
};

/// The specular BRDF times n.l.
template <class Number>
BACKLIT_HD Reflectance<Number> specular(const Angles<Number>& angles, const Number& roughness) {
  using Real = RealOf<Number>;
  const auto& [nv, nl, vh, chord] = angles;
  const Number r = limited(roughness, kLeastLampRoughness, 1);
  const Number alpha2 = (r * r) * (r * r);
  const Number spread = alpha2 + (Real(1) - alpha2) * chord * (Real(1) - Real(0.25) * chord);
  const Number masking = nl * sqrt(alpha2 + (Real(1) - alpha2) * nv * nv) +
                         nv * sqrt(alpha2 + (Real(1) - alpha2) * nl * nl);
  const Number lobe = alpha2 * nl * (Real(0.5 / std::numbers::pi) / (spread * spread * masking));
  const Number away = Real(1) - vh;
  const Number grazing = (away * away) * (away * away) * away * lobe;
  return {lobe - grazing, grazing};
}

/// The ratio of two polynomials that are cubic in x and quadratic in y.
template <class Number>
BACKLIT_HD Number rational(const Vec<RealOf<Number>, 12>& above,
                           const Vec<RealOf<Number>, 12>& below, const Number& x, const Number& y) {
  Number top{};
  Number bottom{};
  BACKLIT_UNROLL
  for (int i = 9; i >= 0; i -= 3) {
    top = top * x + (above[i] + y * (above[i + 1] + y * above[i + 2]));
    bottom = bottom * x + (below[i] + y * (below[i + 1] + y * below[i + 2]));
  }
  return top * (RealOf<Number>(1) / bottom);
}

/// The specular BRDF's integral over all lights (Karis 2013), as scripts/fit_ggx_albedo.py fits it.
/// The two parts never add up to more than 1.
template <class Number>
BACKLIT_HD Reflectance<Number> albedo(const Number& nv, const Number& roughness) {
  const Number alpha = roughness * roughness;
  const Number whole = limited(
      rational(
          {0.000034, 0.239145, 0.014006, 0.023318, 1.460123, -0.634468, 0.151082, -0.620531,
           2.317166, 2.534705, 1.530793, -4.019444},
          {0, 0.253216, 0, 0.025372, 1.629526, 0, 0.121228, 0, 3.204044, 2.574515, 0, 2.192097}, nv,
          alpha),
      0, 1);
  const Number grazing =
      limited(rational({0.000251, 0.26193, -0.136201, 0.122471, -0.966945, 0.425563, -0.299722,
                        1.354085, -0.559357, 0.180472, -0.663498, 0.280843},
                       {0.000004, 0.320434, 3.480892, 0.137627, 0, 4.446061, 0.092486, 0, 0,
                        1.522495, 0, 0.000001},
                       nv, alpha),
              0, 1);
  if (value_of(grazing) > value_of(whole)) return {{}, whole};
  return {whole - grazing, grazing};
}

/// The round lobe that stands in for the specular one when the environment is read.
template <class Number>
struct RoundLobe {
  Number mirror_share;  ///< How far its axis lies from the normal towards the mirror direction.
  Number roughness;
};

/// A rough lobe leans towards the normal (Lagarde and de Rousiers 2014), and a grazing one is
/// narrower. The numbers are a least-squares fit to the exact integrals over ten random skies.
template <class Number>
BACKLIT_HD RoundLobe<Number> round_lobe(const Number& nv, const Number& r) {
  using Real = RealOf<Number>;
  const Number grazing = Real(1) - nv;
  const Number lean = Real(-1.6) + Real(1.1) * grazing + r * (Real(0.9) + Real(1.6) * grazing);
  const Number narrowing = Real(0.45) - r * (Real(0.25) + Real(0.5) * grazing);
  return {Real(1) - r * r * (Real(1) + (Real(1) - r) * lean),
          limited(r * (Real(1) - grazing * narrowing), 0, 1)};
}

}  // namespace backlit::shading
