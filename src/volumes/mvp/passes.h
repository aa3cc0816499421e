// The element-wise passes behind backlit/mvp.h.
#pragma once

#include "bvh/build.h"
#include "volumes/passes.h"

namespace backlit::mvp {

template <class Real>
struct CameraRays {
  const Real* viewpos;
  const Real* viewrot;
  const Real* focal;
  const Real* princpt;
  const Real* pixelcoords;
  Real volradius;
  int64_t height, width;
  Real* raypos;
  Real* raydir;
  Real* tminmax;

  BACKLIT_HD void operator()(int64_t i) const {
    const int64_t view = i / (height * width);
    const Vec2<Real> pixel = pixelcoords != nullptr
                                 ? load_row<2>(pixelcoords, i)
                                 : cast<Real>(Vec2<int64_t>{i % width, i / width % height});
    Vec3<Real> direction = load_row<3>(viewrot, 3 * view + 2);
    BACKLIT_UNROLL
    for (int j = 0; j < 2; ++j) {
      direction += ((pixel[j] - princpt[2 * view + j]) / focal[2 * view + j]) *
                   load_row<3>(viewrot, 3 * view + j);
    }
    direction = (1 / sqrt(dot(direction, direction))) * direction;

    Vec3<Real> origin;
    Vec2<Real> range{0, kInfinity<Real>};
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      origin[j] = viewpos[3 * view + j] / volradius;
      const Real far_face = std::copysign(Real(1), direction[j]);
      range = {max((-far_face - origin[j]) / direction[j], range.x),
               min((far_face - origin[j]) / direction[j], range.y)};
    }
    store_row(raypos, i, origin);
    store_row(raydir, i, direction);
    store_row(tminmax, i, range);
  }
};

struct MortonCodes {
  const float* points;
  int32_t* codes;

  BACKLIT_HD void operator()(int64_t i) const {
    codes[i] = static_cast<int32_t>(morton_code(load_row<3>(points, i), 10));
  }
};

/// A thread to a node.
struct LinkTree {
  const uint32_t* codes;
  int32_t count;
  int32_t* children;
  int32_t* parents;

  BACKLIT_HD void operator()(int64_t i) const {
    const int32_t nodes = 2 * count - 1;
    const auto self = static_cast<int32_t>(i % nodes);
    const int32_t leaf = self - (count - 1);
    if (leaf >= 0) return store_row<int32_t, 2>(children, i, {-leaf - 1, -leaf - 2});

    const Vec2<int32_t> pair = radix_children(codes + i / nodes * count, count, self);
    BACKLIT_UNROLL
    for (int side = 0; side < 2; ++side) {
      const int32_t child = pair[side] >= 0 ? pair[side] : count - 1 + ~pair[side];
      children[2 * i + side] = child;
      // Codes that are not sorted can lead anywhere.
      if (child >= 0 && child < nodes) parents[i - self + child] = self;
    }
  }
};

/// A thread to a leaf, which climbs for as long as it is the second to arrive.
struct BoundTree {
  volumes::Poses<float> poses;
  const int32_t* objects;
  const int32_t* children;
  const int32_t* parents;
  int32_t count;
  int32_t* arrivals;
  Aabb* bounds;

  BACKLIT_HD void operator()(int64_t i) const {
    const auto below = [](int32_t index, int32_t limit) { return index >= 0 && index < limit; };
    const int32_t nodes = 2 * count - 1;
    const int64_t first = i / count * nodes;
    if (!below(objects[i], count)) return;

    const volumes::Pose<float> pose = poses[i / count * count + objects[i]];
    Vec3<float> extent{};
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      const Vec3<float> edge = (1 / pose.inverse_scale[j]) * pose.axes[j];
      extent += max(edge, -edge);
    }
    int32_t node = count - 1 + static_cast<int32_t>(i % count);
    bounds[first + node] = {pose.position - extent, pose.position + extent};

    for (int32_t level = 0; node != 0 && level < count; ++level) {
      node = parents[first + node];
      if (!below(node, count - 1) || !bvh::arrives_last(arrivals + first + node)) return;
      const auto [left, right] = load_row<2>(children, first + node);
      if (!below(left, nodes) || !below(right, nodes)) return;
      bounds[first + node] = merge(bounds[first + left], bounds[first + right]);
    }
  }
};

}  // namespace backlit::mvp
