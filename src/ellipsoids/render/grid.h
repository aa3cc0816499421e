// Bins the primitives by screen position, in memory that does not depend on how large they are.
//
// Each view is covered by a hierarchical grid. A primitive is binned once: at the finest level
// where its box spans at most two cells each way, in the first of those. Sorting by cell then
// leaves each tile's neighbours in a few runs per level.
#pragma once

#include "core/sort.h"
#include "ellipsoids/render/angles.h"
#include "ellipsoids/render/frustum.h"
#include "ellipsoids/tiling.h"

namespace backlit::ellipsoids {

/// The cells of one view, level by level and row by row.
class HierarchicalGrid {
 public:
  /// The finest cells are about as large as tiles.
  HierarchicalGrid(int64_t tiles_across, int64_t tiles_down)
      : bits_x_(bits_for(tiles_across)), bits_y_(bits_for(tiles_down)) {
    for (int level = 0; level < levels(); ++level) {
      first_cell_[level] = cells_;
      cells_ += 1U << (32 - shift_x(level) - shift_y(level));
    }
  }

  [[nodiscard]] BACKLIT_HD int levels() const { return max(max(bits_x_, bits_y_), 1); }
  [[nodiscard]] BACKLIT_HD uint32_t cells() const { return cells_; }

  [[nodiscard]] BACKLIT_HD uint32_t cell_of(const ScreenBox& box) const {
    const auto fits = [](Extent e, int shift) { return (e.high >> shift) - (e.low >> shift) < 2; };
    int level = 0;
    while (!fits(box.x, shift_x(level)) || !fits(box.y, shift_y(level))) ++level;
    return cell(level, box.x.low >> shift_x(level), box.y.low >> shift_y(level));
  }

  /// Run `index` of the cells whose primitives may reach `box`; empty if there are fewer.
  [[nodiscard]] BACKLIT_HD Run cells_near(const ScreenBox& box, int index) const {
    if (box.is_empty()) return {};
    for (int level = 0; level < levels(); ++level) {
      const int top = max((box.y.low >> shift_y(level)) - 1, 0);
      const int rows = (box.y.high >> shift_y(level)) - top + 1;
      if (index < rows) {
        return {cell(level, max((box.x.low >> shift_x(level)) - 1, 0), top + index),
                cell(level, box.x.high >> shift_x(level), top + index) + 1};
      }
      index -= rows;
    }
    return {};
  }

 private:
  static constexpr int kMaxBits = 12;

  static int bits_for(int64_t tiles) {
    return clamp(static_cast<int>(std::bit_width(static_cast<uint64_t>(tiles * 7 / 5))) - 1, 0,
                 kMaxBits);
  }

  [[nodiscard]] BACKLIT_HD int shift_x(int level) const { return 16 - max(bits_x_ - level, 0); }
  [[nodiscard]] BACKLIT_HD int shift_y(int level) const { return 16 - max(bits_y_ - level, 0); }
  [[nodiscard]] BACKLIT_HD uint32_t cell(int level, int x, int y) const {
    return first_cell_[level] + (y << (16 - shift_x(level))) + x;
  }

  int bits_x_, bits_y_;
  uint32_t first_cell_[kMaxBits]{};
  uint32_t cells_ = 0;
};

template <class Real>
struct Tile {
  TileFrustum<Real> frustum;
  AngleRange x, y;
};

template <class Real>
struct TileGrid {
  using Entry = UnitSphereFrame<Real>;
  static constexpr bool kIsBinned = true;

  Tiling tiling;
  HierarchicalGrid levels;
  Tile<Real>* tiles;
  Vec2<AngularBounds>* view_bounds;  ///< Per view.

  // By row.
  Entry* entries;
  Material<Real>* materials;

  // Sorted by cell.
  ScreenBox* boxes;
  Candidate* binned;
  uint32_t* cell_starts;

  [[nodiscard]] BACKLIT_HD ScreenBox box(int64_t view, const AngleRange& x,
                                         const AngleRange& y) const {
    return {view_bounds[view].x.locate(x), view_bounds[view].y.locate(y)};
  }

  [[nodiscard]] BACKLIT_HD ScreenBox box_of(int64_t tile) const {
    return box(tiling.place(tile).view, tiles[tile].x, tiles[tile].y);
  }

  /// Sets run `index` of the binned primitives that may reach `box`, if there are that many.
  BACKLIT_HD bool binned_near(int64_t view, const ScreenBox& box, int index, Run& binned) const {
    const Run cells = levels.cells_near(box, index);
    if (cells.end == 0) return false;
    const uint32_t* starts = cell_starts + view * levels.cells();
    binned = {starts[cells.begin], starts[cells.end]};
    return true;
  }

  [[nodiscard]] BACKLIT_HD Candidate candidate(const TileFrustum<Real>& frustum,
                                               uint32_t row) const {
    const UnitSphereFrame<Real> primitive = entries[row];
    return Candidate::of(row, frustum.nearest_entry(primitive));
  }
};

/// A view's axes, if they span space. Any others would do, only slower.
template <class Real>
BACKLIT_HD Mat3<Real> view_axes(const Real* world_to_camera, int64_t view) {
  const auto [x, y, z] = Mat3<Real>::corner_of(world_to_camera, view);
  const Vec3<Real> ahead = Normalized<Real, 3>(z).unit;
  const Vec3<Real> right = Normalized<Real, 3>(cross(y, ahead)).unit;
  if (is_zero(right)) return {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  return {right, cross(ahead, right), ahead};
}

/// Bounds each tile's rays, as they are: no lens model is needed, and jitter is free.
template <class Real>
struct BoundTiles {
  Rays<Real> rays;
  const Real* world_to_camera;
  TileGrid<Real> grid;

  BACKLIT_HD void operator()(int64_t index) const {
    const TilePlace place = grid.tiling.place(index);
    const Mat3<Real> axes = view_axes(world_to_camera, place.view);
    const auto ray_of = [&](int pixel) {
      return rays.index_of(place.view, place.top + pixel / kTileSize,
                           place.left + pixel % kTileSize);
    };

    // A frame about the first ray that exists.
    Vec3<Real> first{};
    for (int pixel = 0; pixel < kTilePixels && is_zero(first); ++pixel) {
      first = rays.direction_of(ray_of(pixel)).unit;
    }
    FrustumFit<Real> fit(first, abs(dot(axes.y, first)) < Real(0.9) ? axes.y : axes.z);

    // Reading a row at a time keeps several loads in flight.
    for (int row = 0; row < kTilePixels; row += kTileSize) {
      Vec3<Real> directions[kTileSize];
      BACKLIT_UNROLL
      for (int x = 0; x < kTileSize; ++x) {
        const int64_t ray = ray_of(row + x);
        directions[x] = ray < 0 ? first : load_row<3>(rays.arrays.directions, ray);
      }
      BACKLIT_UNROLL
      for (const Vec3<Real>& direction : directions) fit.include(direction);
    }

    Tile<Real> tile{fit.frustum()};
    if (is_zero(tile.frustum.axis)) {
      if (!is_zero(first)) tile.x = tile.y = {-kPi, kPi};
    } else {
      tile.x = angles_of(tile.frustum, axes.x, axes.z);
      tile.y = angles_of(tile.frustum, axes.y, axes.z);
    }
    grid.tiles[index] = tile;
  }
};

/// An item reduces every `kItemsPerView`th tile of a view, which keeps the atomics few.
template <class Real>
struct BoundViews {
  static constexpr int64_t kItemsPerView = 2048;

  TileGrid<Real> grid;

  BACKLIT_HD void operator()(int64_t item) const {
    const int64_t view = item / kItemsPerView;
    const int64_t tiles = grid.tiling.across * grid.tiling.down;
    AngleRange x;
    AngleRange y;
    for (int64_t i = item % kItemsPerView; i < tiles; i += kItemsPerView) {
      x.include(grid.tiles[view * tiles + i].x);
      y.include(grid.tiles[view * tiles + i].y);
    }
    if (x.low > x.high) return;
    grid.view_bounds[view].x.include(x);
    grid.view_bounds[view].y.include(y);
  }
};

template <class Real>
struct BinPrimitives {
  Scene<Real> scene;
  const Real* origins;
  const Real* world_to_camera;
  TileGrid<Real> grid;
  ScreenBox* boxes;
  Pairs<uint32_t> bins;

  BACKLIT_HD void operator()(int64_t row) const {
    const int64_t view = static_cast<uint32_t>(row) / static_cast<uint32_t>(scene.primitives);
    const int64_t primitive = row - view * scene.primitives;
    const Ellipsoid<Real> shape = scene.shape(primitive);
    const Vec3<Real> origin = load_row<3>(origins, view);

    const Mat3<Real> axes = view_axes(world_to_camera, view);
    const Mat3<Real> semi_axes = shape.semi_axes();
    const Vec3<Real> centre = axes * (shape.mean() - origin);
    const Vec3<Real> ahead = semi_axes * axes.z;
    const ScreenBox box =
        grid.box(view, angles_of(Vec2<Real>{centre.x, centre.z}, semi_axes * axes.x, ahead),
                 angles_of(Vec2<Real>{centre.y, centre.z}, semi_axes * axes.y, ahead));

    // Those that are out of sight sort behind the last cell of the last view.
    Material<Real> material;
    const bool visible =
        shape.is_valid() && !box.is_empty() && scene.read_material(row, primitive, material);
    const uint32_t cells = grid.levels.cells();
    bins.keys[row] = visible ? view * cells + grid.levels.cell_of(box) : scene.views * cells;
    bins.values[row] = static_cast<uint32_t>(row);
    if (!visible) return;
    boxes[row] = box;
    grid.entries[row] = UnitSphereTransform<Real>{shape.to_sphere(), shape.mean()}.from(origin);
    grid.materials[row] = material;
  }
};

/// Item i finds where cell i starts, and puts binned primitive i in place.
template <class Real>
struct IndexCells {
  TileGrid<Real> grid;
  const ScreenBox* boxes;
  Pairs<uint32_t> sorted;
  int64_t rows, cells;

  BACKLIT_HD void operator()(int64_t i) const {
    if (i < rows && sorted.keys[i] < cells) {
      grid.boxes[i] = boxes[sorted.values[i]];
      grid.binned[i] = Candidate::of(sorted.values[i], 0);
    }
    if (i > cells) return;
    uint32_t first = 0;
    for (auto last = static_cast<uint32_t>(rows); first < last;) {
      const uint32_t middle = first + (last - first) / 2;
      if (sorted.keys[middle] < i) first = middle + 1;
      else last = middle;
    }
    grid.cell_starts[i] = first;
  }
};

template <class Backend, class Real>
TileGrid<Real> build_grid(Backend& backend, const Scene<Real>& scene, const Rays<Real>& rays,
                          const Real* world_to_camera) {
  const Tiling tiling(scene.views, rays.height, rays.width);
  const HierarchicalGrid levels(tiling.across, tiling.down);
  const int64_t cells = scene.views * levels.cells();
  const int64_t rows = scene.rows();
  const TileGrid<Real> grid{tiling,
                            levels,
                            backend.template scratch<Tile<Real>>(tiling.count),
                            backend.template zeroed_scratch<Vec2<AngularBounds>>(scene.views),
                            backend.template scratch<UnitSphereFrame<Real>>(rows),
                            backend.template scratch<Material<Real>>(rows),
                            backend.template scratch<ScreenBox>(rows),
                            backend.template scratch<Candidate>(rows),
                            backend.template scratch<uint32_t>(cells + 1)};
  auto* boxes = backend.template scratch<ScreenBox>(rows);
  const Pairs<uint32_t> bins{backend.template scratch<uint32_t>(rows),
                             backend.template scratch<uint32_t>(rows)};

  for_each(backend, tiling.count, BoundTiles<Real>{rays, world_to_camera, grid});
  for_each(backend, scene.views * BoundViews<Real>::kItemsPerView, BoundViews<Real>{grid});
  for_each(backend, rows,
           BinPrimitives<Real>{scene, rays.arrays.origins, world_to_camera, grid, boxes, bins});
  const auto key_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(cells)));
  const Pairs<uint32_t> sorted = sort_pairs(backend, bins, rows, key_bits);
  for_each(backend, max(rows, cells + 1), IndexCells<Real>{grid, boxes, sorted, rows, cells});
  return grid;
}

/// Lists the candidates of each tile, as far as there is room.
template <class Real>
void list_tiles(Cuda& cuda, const Scene<Real>& scene, const TileGrid<Real>& grid,
                const TileLists& lists);

}  // namespace backlit::ellipsoids
