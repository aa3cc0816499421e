// Cutting a surface into large pieces that lie flat.
#pragma once

#include "core/backend.h"
#include "remesh/flatten.h"

namespace backlit::remesh {

struct Chart {
  std::vector<int> triangles;
  Layout layout;  ///< Its half-edges are those of `triangles`, in their order.
};

/// Every triangle is in one chart.
std::vector<Chart> cut_into_charts(const Cpu& cpu, const Surface& surface);

}  // namespace backlit::remesh
