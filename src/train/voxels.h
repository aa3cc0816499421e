// The templates of a fit of volumes, from its parameters: colour is a sigmoid, and density a
// softplus. Each pass is bound by memory, and there are tens of millions of voxels.
#pragma once

#include "core/backend.h"
#include "core/vec.h"

namespace backlit::train {

template <class Real>
BACKLIT_HD Real sigmoid(Real x) {
  return reciprocal(1 + quick_exp(-x));
}

/// Cubes of `side`³ voxels.
template <class Real>
struct Voxels {
  const Real *colors, *densities;
  int64_t count;
  uint32_t side;
  Real density_scale;

  BACKLIT_HD Vec4<Real> operator[](int64_t voxel) const {
    const auto [red, green, blue] = load_row<3>(colors, voxel);
    return {red, green, blue, densities[voxel]};
  }
};

template <class Real>
struct ActivateVoxels {
  Voxels<Real> voxels;
  Real* templates;

  BACKLIT_HD void operator()(int64_t i) const {
    const Vec4<Real> v = voxels[i];
    const Real softplus = max(v.w, Real(0)) + std::log1p(quick_exp(-abs(v.w)));
    store_row<Real, 4>(templates, i,
                       {sigmoid(v.x), sigmoid(v.y), sigmoid(v.z), voxels.density_scale * softplus});
  }

  template <class Backend>
  void run(Backend& backend) const {
    for_each(backend, voxels.count, *this);
  }
};

/// The adjoint of that, plus the gradient of the parameters' total variation within each cube.
template <class Real>
struct VoxelGradients {
  Voxels<Real> voxels;
  const Real* grad_templates;
  Vec4<Real> weights;  ///< Of one absolute difference between neighbours.
  Real *grad_colors, *grad_densities;

  BACKLIT_HD void operator()(int64_t i) const {
    const Vec4<Real> own = voxels[i];
    Vec4<Real> signs{};
    auto place = static_cast<uint32_t>(i);
    int64_t stride = 1;
    BACKLIT_UNROLL
    for (int axis = 0; axis < 3; ++axis, place /= voxels.side, stride *= voxels.side) {
      const uint32_t at = place % voxels.side;
      const Vec4<Real> before = voxels[at > 0 ? i - stride : i];
      const Vec4<Real> after = voxels[at + 1 < voxels.side ? i + stride : i];
      BACKLIT_UNROLL
      for (int c = 0; c < 4; ++c) signs[c] += sign(own[c] - before[c]) + sign(own[c] - after[c]);
    }
    Vec4<Real> slopes;
    BACKLIT_UNROLL
    for (int c = 0; c < 4; ++c) {
      const Real s = sigmoid(own[c]);
      slopes[c] = c < 3 ? s * (1 - s) : voxels.density_scale * s;
    }
    const Vec4<Real> grad = slopes * load_row<4>(grad_templates, i) + weights * signs;
    store_row<Real, 3>(grad_colors, i, {grad.x, grad.y, grad.z});
    grad_densities[i] = grad.w;
  }

  template <class Backend>
  void run(Backend& backend) const {
    for_each(backend, voxels.count, *this);
  }

 private:
  static BACKLIT_HD Real sign(Real x) { return Real(x > 0) - Real(x < 0); }
};

}  // namespace backlit::train
