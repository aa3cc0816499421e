// The element-wise passes before and after a march.
#pragma once

#include "volumes/field/box.h"

namespace backlit {

/// That of core/cuda/launch.cuh, which passes_cuda.cu instantiates for the passes here.
template <class Body>
void for_each(const Cuda& cuda, int64_t count, const Body& body);

namespace volumes {

/// Either output may be null.
template <class Real>
struct PrepareBoxes {
  Poses<Real> poses;
  Box<Real>* boxes;
  Aabb* bounds;

  BACKLIT_HD void operator()(int64_t i) const {
    const Pose<Real> pose = poses[i];
    if (boxes != nullptr) boxes[i] = pose.box();
    if (bounds != nullptr) bounds[i] = pose.bounds();
  }
};

/// Any of the gradients may be null.
template <class Real>
struct PrepareBoxesBackward {
  Poses<Real> poses;
  const Real* sums;
  Real* grad_positions;
  Real* grad_rotations;
  Real* grad_scales;

  BACKLIT_HD void operator()(int64_t i) const {
    const Pose<Real> pose = poses[i];
    const Pose<Real> grad = pose.box_backward(load_row<kBoxSums>(sums, i));
    if (grad_positions != nullptr) store_row(grad_positions, i, grad.position);
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      if (grad_rotations != nullptr) {
        store_row<Real, 3>(grad_rotations, 3 * i + j,
                           {grad.axes[0][j], grad.axes[1][j], grad.axes[2][j]});
      }
      if (grad_scales == nullptr) continue;
      const Real inverse = pose.inverse_scale[j];
      const bool as_it_is = poses.inverse_scales || !pose.valid;
      grad_scales[3 * i + j] =
          as_it_is ? grad.inverse_scale[j] : -(grad.inverse_scale[j] * inverse) * inverse;
    }
  }
};

/// How an array of voxels is laid out, in elements.
struct Layout {
  int64_t box_stride, node_stride, channel_stride;

  static Layout of(int64_t nodes, int channels, bool channels_last) {
    return {nodes * channels, channels_last ? channels : 1, channels_last ? 1 : nodes};
  }
};

/// Copies a node's channels from one layout to another. `Word` has the size of an element.
template <class Word>
struct CopyVoxels {
  const Word* from;
  Layout from_layout;
  Word* to;
  Layout to_layout;
  int64_t nodes;
  int channels;

  BACKLIT_HD void operator()(int64_t i) const {
    const int64_t box = i / nodes;
    const int64_t node = i - box * nodes;
    const Word* source = from + box * from_layout.box_stride + node * from_layout.node_stride;
    Word* target = to + box * to_layout.box_stride + node * to_layout.node_stride;
    for (int c = 0; c < channels; ++c) {
      target[c * to_layout.channel_stride] = source[c * from_layout.channel_stride];
    }
  }
};

}  // namespace volumes
}  // namespace backlit
