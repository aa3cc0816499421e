// Rasterizing on the CPU. Threads first sort the triangles into bands, each one tile high, and then
// draw and write a band at a time: its depth buffer stays in cache and needs no atomics.
#include <vector>

#include "mesh/rasterize/band_cpu.h"
#include "mesh/rasterize/surfaces_cpu.h"

namespace backlit::mesh {
namespace {

constexpr int kTrianglesPerTask = 2048;

/// Images go through in groups of about this many triangles, which keeps the bins in cache.
constexpr int64_t kTrianglesPerGroup = int64_t{1} << 18;

/// One thread's share of the sorted triangles.
struct alignas(64) Bins {
  std::vector<BinnedTriangle> triangles;
  std::vector<std::vector<uint32_t>> bands;  ///< Positions in `triangles`.
  std::vector<std::vector<Stamp>> stamps;    ///< For each band.
};

/// Sets up a batch of triangles in vector code, and stamps the small ones.
template <class Real>
class TriangleBatch {
 public:
  BACKLIT_HD TriangleBatch(const Drawing<Real>& drawing, int image, int first, int count)
      : first_(first) {
    const Geometry<Real> geometry = drawing.geometry;
    Column<Corners<Vec4<Real>>> all_corners;
    for (int i = 0; i < count; ++i) {
      const Corners<int> vertices = geometry.triangles[first + i];
      if (geometry.vertices.has(vertices)) all_corners.set(i, geometry.corners(image, vertices));
      else all_corners.set(i, {});
    }

    // Triangles that a step is not for are replaced by a point, which keeps its integers in range.
    const Viewport<Real> viewport = drawing.viewport;
    for (int i = 0; i < count; ++i) {
      Corners<Vec4<Real>> corners = all_corners[i];
      const bool inside = viewport.contains(corners);
      BACKLIT_UNROLL
      for (int k = 0; k < 3; ++k) {
        const auto [x, y, z, w] = corners[k];
        corners[k] = {inside ? x : 0, inside ? y : 0, z, inside ? w : 1};
      }
      inside_.set(i, inside);
      corners_.set(i, viewport.snap(corners));
      depths_.set(i, viewport.depths(corners));
    }

    const Extent extent = drawing.extent;
    const uint32_t if_positive = drawing.culled_sign > 0 ? 0 : ~0U;
    const uint32_t if_negative = drawing.culled_sign < 0 ? 0 : ~0U;
    for (int i = 0; i < count; ++i) {
      SnappedTriangle triangle = snapped(i);
      const Rectangle bounds = triangle.bounds(extent);
      const bool small =
          (max(bounds.width(), bounds.height()) <= Stamp::kSide) & triangle.compact();
      const bool stamped = small & !bounds.empty();
      const Vec2<int> corner{stamped ? bounds.left : 0, stamped ? bounds.top : 0};
      BACKLIT_UNROLL
      for (int k = 0; k < 3; ++k)
        triangle.corners[k] = static_cast<int>(stamped) * triangle.corners[k];
      const int area = triangle.area<int>();
      triangle.orient<int>(0);
      const Patch patch = triangle.patch<int>(corner.x, corner.y);

      uint32_t pixels = 0;
      BACKLIT_UNROLL
      for (int bit = 0; bit < Stamp::kSide * Stamp::kSide; ++bit) {
        const int x = bit % Stamp::kSide;
        const int y = bit / Stamp::kSide;
        pixels |= (x < bounds.width()) & (y < bounds.height()) & patch.covers(x, y) ? 1U << bit : 0;
      }
      pixels_.set(i, pixels & (area > 0 ? if_positive : area < 0 ? if_negative : 0));
      large_.set(i, !small & !bounds.empty());
      stamp_corners_.set(i, corner);
      planes_.set(i, {patch.depth, patch.depth_per_x, patch.depth_per_y});
    }
  }

  /// If not, it may need clipping, and nothing else is known of it.
  [[nodiscard]] BACKLIT_HD bool is_inside(int i) const { return inside_[i] != 0; }
  [[nodiscard]] BACKLIT_HD bool is_large(int i) const { return large_[i] != 0; }
  [[nodiscard]] BACKLIT_HD SnappedTriangle snapped(int i) const {
    return {corners_[i], depths_[i]};
  }

  /// It has no pixels unless the triangle is small.
  [[nodiscard]] BACKLIT_HD Stamp stamp(int i) const {
    return {stamp_corners_[i].x, stamp_corners_[i].y, pixels_[i], planes_[i], first_ + i};
  }

 private:
  int first_;
  Column<int> inside_;
  Column<int> large_;
  Column<Corners<Vec2<int>>> corners_;
  Column<Corners<float>> depths_;
  Column<Vec2<int>> stamp_corners_;
  Column<uint32_t> pixels_;
  Column<Vec3<float>> planes_;
};

template <class Real>
class Rasterizer {
 public:
  Rasterizer(Cpu& cpu, const Drawing<Real>& drawing, const RasterWriter<Real>& writer)
      : cpu_(cpu),
        drawing_(drawing),
        writer_(writer),
        bands_per_image_(divide_up(drawing.extent.height, kTileSize)),
        bins_(cpu.threads()),
        bands_(cpu.threads()) {}

  void run() {
    for (int image = 0; image < drawing_.extent.images;) {
      first_image_ = image;
      std::vector<Task> tasks;
      for (int64_t load = 0; image < drawing_.extent.images && load < kTrianglesPerGroup; ++image) {
        const auto [first, end] = drawing_.range(image);
        for (int t = first; t < end; t += kTrianglesPerTask) {
          tasks.push_back({image, t, min(end, t + kTrianglesPerTask)});
        }
        load += end - first + bands_per_image_;
      }

      const int bands = (image - first_image_) * bands_per_image_;
      for (Bins& bins : bins_) {
        bins.triangles.clear();
        bins.bands.resize(bands);
        bins.stamps.resize(bands);
        for (auto& band : bins.bands) band.clear();
        for (auto& band : bins.stamps) band.clear();
      }
      parallel_for(cpu_, std::ssize(tasks), 1,
                   [&](int64_t i, int64_t) { vectorized([&] { sort(tasks[i]); }); });
      parallel_for(cpu_, bands, 1, [&](int64_t i, int64_t) { finish(static_cast<int>(i)); });
    }
  }

 private:
  struct Task {
    int image, first, end;
  };

  void sort(const Task& task) {
    Bins& bins = bins_[current_worker()];
    for (int first = task.first; first < task.end; first += kBatchSize) {
      const int count = min(task.end - first, kBatchSize);
      const TriangleBatch<Real> batch(drawing_, task.image, first, count);

      // Most triangles of a dense mesh cover nothing, and are dropped without a branch.
      int kept = 0;
      Column<int> places;
      for (int i = 0; i < count; ++i) {
        places.set(kept, i);
        kept += !batch.is_inside(i) | batch.is_large(i) | (batch.stamp(i).pixels != 0);
      }
      for (int k = 0; k < kept; ++k) {
        const int i = places[k];
        if (!batch.is_inside(i)) add_clipped(bins, task.image, first + i);
        else if (batch.is_large(i)) add(bins, task.image, {batch.snapped(i), first + i});
        else add(bins, task.image, batch.stamp(i));
      }
    }
  }

  void add_clipped(Bins& bins, int image, int triangle) {
    SnappedTriangle unused;
    if (drawing_.set_up(image, triangle, unused) != Placement::Crossing) return;
    const auto polygon = drawing_.clip(image, triangle);
    for (int i = 0; i < polygon.pieces; ++i) add(bins, image, {polygon.piece(i), triangle});
  }

  /// A stamp that reaches into the next band is cut in two.
  void add(Bins& bins, int image, Stamp stamp) {
    auto* const band =
        &bins.stamps[(image - first_image_) * bands_per_image_ + stamp.top / kTileSize];
    const int rows = min(kTileSize - stamp.top % kTileSize, Stamp::kSide);
    const uint32_t beyond = stamp.pixels >> (rows * Stamp::kSide) << (rows * Stamp::kSide);
    stamp.pixels ^= beyond;
    band[0].push_back(stamp);
    stamp.pixels = beyond;
    if (beyond != 0) band[1].push_back(stamp);
  }

  void add(Bins& bins, int image, BinnedTriangle triangle) {
    if (!drawing_.accept(triangle.snapped)) return;
    const Rectangle tiles = triangle.snapped.bounds(drawing_.extent).tiles();
    for (int row = tiles.top; row < tiles.bottom; ++row) {
      bins.bands[(image - first_image_) * bands_per_image_ + row].push_back(bins.triangles.size());
    }
    bins.triangles.push_back(triangle);
  }

  void finish(int index) {
    const Extent extent = drawing_.extent;
    const int image = first_image_ + index / bands_per_image_;
    const int top = index % bands_per_image_ * kTileSize;
    const int bottom = min(top + kTileSize, extent.height);
    const uint64_t* behind = drawing_.behind;

    Band& band = bands_[current_worker()];
    band.reset({0, top, extent.width, bottom},
               behind != nullptr ? behind + extent.pixel(image, 0, top).index : nullptr,
               drawing_.keep_ties);
    vectorized([&] {
      for (const Bins& bins : bins_) {
        for (const uint32_t i : bins.bands[index]) band.draw(bins.triangles[i], extent);
        for (const Stamp& stamp : bins.stamps[index]) band.draw(stamp);
      }
    });

    for (int y = top; y < bottom; ++y) {
      for (int x = 0; x < extent.width; x += kBatchSize) {
        const Run run{extent.pixel(image, x, y), min(extent.width - x, kBatchSize)};
        write_run(drawing_.geometry, writer_, run, band.triangles(x, y));
        for (int i = 0; writer_.layer != nullptr && i < run.count; ++i) {
          writer_.layer[run[i].index] = band.word(x + i, y);
        }
      }
    }
  }

  Cpu& cpu_;
  const Drawing<Real>& drawing_;
  const RasterWriter<Real>& writer_;
  int bands_per_image_;
  int first_image_ = 0;
  std::vector<Bins> bins_;
  std::vector<Band> bands_;
};

}  // namespace

template <class Real>
void draw(Cpu& cpu, const Drawing<Real>& drawing, const RasterWriter<Real>& writer) {
  Rasterizer<Real>(cpu, drawing, writer).run();
}

template void draw(Cpu&, const Drawing<float>&, const RasterWriter<float>&);
template void draw(Cpu&, const Drawing<double>&, const RasterWriter<double>&);

}  // namespace backlit::mesh
