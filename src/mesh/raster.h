// Reading a raster, whether it is in separate arrays or packed.
#pragma once

#include "backlit/mesh.h"
#include "core/vec.h"

namespace backlit::mesh {

// A packed raster holds the triangle's row plus one. Past 2^24, where float32 starts to skip whole
// numbers, it counts in representable values instead.
inline constexpr int kLastPlainId = 1 << 24;
inline constexpr int kLastPlainIdBits = 0x4b800000;
inline constexpr int kMaxTriangles = 0x7f7fffff - kLastPlainIdBits + kLastPlainId;

template <class Real>
BACKLIT_HD Real encode_triangle(int triangle) {
  const int id = triangle + 1;
  if (sizeof(Real) > 4 || id <= kLastPlainId) return static_cast<Real>(id);
  return bit_cast<float>(id - kLastPlainId + kLastPlainIdBits);
}

template <class Real>
BACKLIT_HD int decode_triangle(Real id) {
  if (sizeof(Real) > 4 || !(id > kLastPlainId)) {
    return static_cast<int>(clamp<Real>(id, 0, Real(1 << 30))) - 1;
  }
  return bit_cast<int>(static_cast<float>(id)) - kLastPlainIdBits + kLastPlainId - 1;
}

/// A place on the mesh.
template <class Real>
struct SurfacePoint {
  int triangle;
  Vec2<Real> barycentrics;
};

template <class Real>
struct RasterReader {
  explicit RasterReader(const Raster& raster)
      : packed(raster.packed.as<Real>()),
        triangle_ids(raster.triangle_id.as<int32_t>()),
        barycentrics(raster.barycentrics.as<Real>()),
        depths(raster.depth.as<Real>()) {}

  [[nodiscard]] BACKLIT_HD int triangle(int64_t pixel) const {
    return packed != nullptr ? decode_triangle(packed[4 * pixel + 3]) : triangle_ids[pixel];
  }

  /// Of several pixels, whose loads are all in flight together.
  template <int N>
  [[nodiscard]] BACKLIT_HD Vec<int, N> triangles(int64_t pixel, const Vec<int, N>& offsets) const {
    Vec<int, N> ids;
    if (packed == nullptr) {
      BACKLIT_UNROLL
      for (int i = 0; i < N; ++i) ids[i] = (triangle_ids + pixel)[offsets[i]];
    } else {
      BACKLIT_UNROLL
      for (int i = 0; i < N; ++i) ids[i] = decode_triangle(packed[4 * (pixel + offsets[i]) + 3]);
    }
    return ids;
  }

  [[nodiscard]] BACKLIT_HD Real depth(int64_t pixel) const {
    return packed != nullptr ? packed[4 * pixel + 2] : depths[pixel];
  }

  [[nodiscard]] BACKLIT_HD SurfacePoint<Real> point(int64_t pixel) const {
    if (packed == nullptr) return {triangle_ids[pixel], load_row<2>(barycentrics, pixel)};
    const Vec4<Real> fields = load_row<4>(packed, pixel);
    return {decode_triangle(fields.w), {fields.x, fields.y}};
  }

  const Real* packed;
  const int32_t* triangle_ids;
  const Real* barycentrics;
  const Real* depths;
};

}  // namespace backlit::mesh
