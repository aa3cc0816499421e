// What each back end does once a call is checked. `Problem` is a `Forward` or a `Backward`.
#pragma once

#include "core/backend.h"
#include "ellipsoids/problem.h"

namespace backlit::ellipsoids {

template <class Real, template <class> class Problem>
void trace(Cpu& cpu, const Problem<Real>& problem, const BvhNode* kept);
template <class Real, template <class> class Problem>
void trace(Cuda& cuda, const Problem<Real>& problem, const BvhNode* kept);

template <class Real>
void bound(Cpu& cpu, const Scene<Real>& scene, Aabb* bounds);
template <class Real>
void bound(Cuda& cuda, const Scene<Real>& scene, Aabb* bounds);

template <class Real, template <class> class Problem>
void render(Cpu& cpu, const Problem<Real>& problem, const Real* world_to_camera);
template <class Real, template <class> class Problem>
void render(Cuda& cuda, const Problem<Real>& problem, const Real* world_to_camera);

}  // namespace backlit::ellipsoids
