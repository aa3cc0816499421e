// Finds the primitives near a tile, in memory that does not depend on how large they are.
//
// Each view is covered by a pyramid of grids. A primitive is filed once: at the finest level where
// its box spans at most two cells each way, in the first of those. Sorting by cell then leaves each
// tile's neighbours in a few runs per level.
#pragma once

#include "core/sort.h"
#include "ellipsoids/problem.h"
#include "ellipsoids/render/angles.h"
#include "ellipsoids/render/beam.h"

namespace backlit::ellipsoids {

inline constexpr int kTileSize = 8;

/// A primitive's row below a distance before which no ray of the tile enters it. Sorting the bits
/// sorts by distance.
struct Candidate {
  uint64_t bits;

  static BACKLIT_HD Candidate of(uint32_t row, float nearest) {
    return {uint64_t{bit_cast<uint32_t>(nearest)} << 32 | row};
  }
  [[nodiscard]] BACKLIT_HD uint32_t row() const { return static_cast<uint32_t>(bits); }
  [[nodiscard]] BACKLIT_HD float nearest() const {
    return bit_cast<float>(static_cast<uint32_t>(bits >> 32));
  }
  BACKLIT_HD bool operator<(const Candidate& other) const { return bits < other.bits; }
};

struct Run {
  uint32_t begin = 0, end = 0;
};

/// The cells of one view, level by level and row by row.
class Pyramid {
 public:
  /// The finest cells are about as large as tiles.
  Pyramid(int64_t tiles_across, int64_t tiles_down)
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
  Beam<Real> beam;
  AngleRange x, y;
};

struct TilePlace {
  int64_t view, top, left;
};

template <class Real>
struct TileGrid {
  int64_t across, down, tile_count;
  Pyramid pyramid;
  Tile<Real>* tiles;
  Vec2<Field>* fields;  ///< Per view.

  // By row.
  Viewed<Real>* viewed;
  Material<Real>* materials;

  // Sorted by cell.
  ScreenBox* boxes;
  Candidate* members;
  uint32_t* cell_starts;

  [[nodiscard]] BACKLIT_HD TilePlace place(int64_t tile) const {
    const auto line = static_cast<uint32_t>(tile) / static_cast<uint32_t>(across);
    const uint32_t view = line / static_cast<uint32_t>(down);
    return {view, (line - view * down) * kTileSize, (tile - line * across) * kTileSize};
  }

  [[nodiscard]] BACKLIT_HD ScreenBox box(int64_t view, const AngleRange& x,
                                         const AngleRange& y) const {
    return {fields[view].x.locate(x), fields[view].y.locate(y)};
  }

  [[nodiscard]] BACKLIT_HD ScreenBox box_of(int64_t tile) const {
    return box(place(tile).view, tiles[tile].x, tiles[tile].y);
  }

  /// Sets run `index` of the members that may reach `box`, if there are that many.
  BACKLIT_HD bool members_near(int64_t view, const ScreenBox& box, int index, Run& members) const {
    const Run cells = pyramid.cells_near(box, index);
    if (cells.end == 0) return false;
    const uint32_t* starts = cell_starts + view * pyramid.cells();
    members = {starts[cells.begin], starts[cells.end]};
    return true;
  }

  [[nodiscard]] BACKLIT_HD Candidate candidate(const Beam<Real>& beam, uint32_t row) const {
    const Viewed<Real> primitive = viewed[row];
    return Candidate::of(row, beam.nearest_entry(primitive));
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
    const TilePlace place = grid.place(index);
    const Mat3<Real> axes = view_axes(world_to_camera, place.view);

    // The slopes of the rays about the first of them, and their angles.
    Tile<Real> tile{};
    Mat3<Real> frame{};
    Vec2<Real> low{};
    Vec2<Real> high{};
    bool narrow = true;
    for (int pixel = 0; pixel < kTileSize * kTileSize; ++pixel) {
      const int64_t ray =
          rays.index_of(place.view, place.top + pixel / kTileSize, place.left + pixel % kTileSize);
      const Vec3<Real> direction = rays.direction_of(ray).unit;
      if (is_zero(direction)) continue;
      if (is_zero(frame.z)) {
        const Vec3<Real> up = abs(dot(axes.y, direction)) < Real(0.9) ? axes.y : axes.z;
        const Vec3<Real> right = Normalized<Real, 3>(cross(up, direction)).unit;
        frame = {right, cross(direction, right), direction};
      }
      const Vec3<Real> own = frame * direction;
      const Vec2<Real> slope = quick_reciprocal(own.z) * Vec2<Real>{own.x, own.y};
      narrow &= own.z > Real(0.5);
      low = min(slope, low);
      high = max(slope, high);

      const Vec3<float> local = cast<float>(axes * direction);
      include(tile.x, local.x, local.z);
      include(tile.y, local.y, local.z);
    }

    if (narrow) {
      const Vec2<Real> middle = Real(0.5) * (low + high);
      const Vec2<Real> half = Real(0.5) * (high - low);
      tile.beam = {frame.z + middle.x * frame.x + middle.y * frame.y,
                   (half.x + kAngleSlack) * frame.x, (half.y + kAngleSlack) * frame.y};
    }
    grid.tiles[index] = tile;
    grid.fields[place.view].x.include(tile.x);
    grid.fields[place.view].y.include(tile.y);
  }

  /// Near its pole, rounding leaves little of an angle.
  static BACKLIT_HD void include(AngleRange& range, float across, float ahead) {
    if (abs(across) + abs(ahead) < 0.01F) range = {-kPi, kPi};
    else range.include(std::atan2(across, ahead));
  }
};

template <class Real>
struct FilePrimitives {
  Scene<Real> scene;
  const Real* origins;
  const Real* world_to_camera;
  TileGrid<Real> grid;
  ScreenBox* boxes;
  Pairs<uint32_t> filed;

  BACKLIT_HD void operator()(int64_t row) const {
    const int64_t view = static_cast<uint32_t>(row) / static_cast<uint32_t>(scene.primitives);
    const int64_t primitive = row - view * scene.primitives;
    const Shape<Real> shape = scene.shape(primitive);
    const Vec3<Real> origin = load_row<3>(origins, view);

    const Mat3<Real> axes = view_axes(world_to_camera, view);
    const Mat3<Real> semi_axes = shape.semi_axes();
    const Vec3<Real> centre = axes * (shape.mean() - origin);
    const Vec3<Real> ahead = semi_axes * axes.z;
    const ScreenBox box =
        grid.box(view, angles_of<Real>({centre.x, centre.z}, semi_axes * axes.x, ahead),
                 angles_of<Real>({centre.y, centre.z}, semi_axes * axes.y, ahead));

    // Those that are out of sight sort behind the last cell of the last view.
    Material<Real> material;
    const bool visible =
        shape.is_valid() && !box.is_empty() && scene.read_material(row, primitive, material);
    const uint32_t cells = grid.pyramid.cells();
    filed.keys[row] = visible ? view * cells + grid.pyramid.cell_of(box) : scene.views * cells;
    filed.values[row] = static_cast<uint32_t>(row);
    if (!visible) return;
    boxes[row] = box;
    grid.viewed[row] = Placed<Real>{shape.to_sphere(), shape.mean()}.from(origin);
    grid.materials[row] = material;
  }
};

/// Item i finds where cell i starts, and puts member i in place.
template <class Real>
struct IndexCells {
  TileGrid<Real> grid;
  const ScreenBox* boxes;
  Pairs<uint32_t> sorted;
  int64_t rows, cells;

  BACKLIT_HD void operator()(int64_t i) const {
    if (i < rows && sorted.keys[i] < cells) {
      grid.boxes[i] = boxes[sorted.values[i]];
      grid.members[i] = Candidate::of(sorted.values[i], 0);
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
  const int64_t across = divide_up(rays.width, kTileSize);
  const int64_t down = divide_up(rays.height, kTileSize);
  const Pyramid pyramid(across, down);
  const int64_t tiles = scene.views * down * across;
  const int64_t cells = scene.views * pyramid.cells();
  const int64_t rows = scene.rows();
  const TileGrid<Real> grid{across,
                            down,
                            tiles,
                            pyramid,
                            backend.template scratch<Tile<Real>>(tiles),
                            backend.template zeroed_scratch<Vec2<Field>>(scene.views),
                            backend.template scratch<Viewed<Real>>(rows),
                            backend.template scratch<Material<Real>>(rows),
                            backend.template scratch<ScreenBox>(rows),
                            backend.template scratch<Candidate>(rows),
                            backend.template scratch<uint32_t>(cells + 1)};
  auto* boxes = backend.template scratch<ScreenBox>(rows);
  const Pairs<uint32_t> filed{backend.template scratch<uint32_t>(rows),
                              backend.template scratch<uint32_t>(rows)};

  for_each(backend, tiles, BoundTiles<Real>{rays, world_to_camera, grid});
  for_each(backend, rows,
           FilePrimitives<Real>{scene, rays.arrays.origins, world_to_camera, grid, boxes, filed});
  const auto key_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(cells)));
  const Pairs<uint32_t> sorted = sort_pairs(backend, filed, rows, key_bits);
  for_each(backend, max(rows, cells + 1), IndexCells<Real>{grid, boxes, sorted, rows, cells});
  return grid;
}

}  // namespace backlit::ellipsoids
