// Physical shading of the surfaces that pixels show: glTF's metallic-roughness material, lit by an
// environment and by lamps. All light is linear. docs/shading.md has the formulas.
#pragma once

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit {

template <class A>
struct SurfaceArrays {
  A base_color;  ///< [N, H, W, 3]
  A normals;     ///< [N, H, W, 3], of any length. A pixel without one is black.
  A positions;   ///< [N, H, W, 3]
  A metallic;    ///< [N, H, W]
  A roughness;   ///< [N, H, W]
  A occlusion;   ///< [N, H, W], a factor on the environment's light; or left out.
  A emission;    ///< [N, H, W, 3], or left out.
};

/// Eyes and lamps are homogeneous: (x, y, z, 1) is a point, and (x, y, z, 0) the direction towards
/// one that is infinitely far. Either pair of arrays for light may be left out.
template <class A>
struct LightArrays {
  A eyes;         ///< [N, 4]
  A environment;  ///< [He, We, 3], equirectangular radiance.
  A prefiltered;  ///< [K + 1, Hp, Wp, 3]: it at the roughnesses 1 / K to 1, then its irradiance /
                  ///< π.
  A lamps;        ///< [L, 4]
  A lamp_colors;  ///< [L, 3]: the irradiance that each gives, at a distance of 1 if it is a point.
  A visibility;   ///< [N, H, W, L], a factor on each lamp; or left out.
};

/// Fills `radiance` [N, H, W, 3].
void shade_surfaces(const Context& context, const SurfaceArrays<Array>& surfaces,
                    const LightArrays<Array>& lights, const MutableArray& radiance);

void shade_surfaces_backward(const Context& context, const SurfaceArrays<Array>& surfaces,
                             const LightArrays<Array>& lights, const Array& grad_radiance,
                             const SurfaceArrays<MutableArray>& grad_surfaces,
                             const LightArrays<MutableArray>& grad_lights);

}  // namespace backlit
