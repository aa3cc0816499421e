// Rasterizing on the CPU. Threads first sort the triangles into bands, each one tile high, and then
// draw and write a band at a time: its depth buffer stays in cache and needs no atomics.
#include <vector>

#include "mesh/pixels_cpu.h"
#include "mesh/rasterize/rasterize.h"

namespace backlit::mesh {
namespace {

constexpr int kLanes =
    8;  ///< Pixels that are tested together: one AVX2 register, or two of NEON's.
constexpr int kTrianglesPerTask = 2048;

/// Images go through in groups of about this many triangles, which keeps the bins in cache.
constexpr int64_t kTrianglesPerGroup = int64_t{1} << 18;

struct BinnedTriangle {
  SnappedTriangle snapped;
  int id;
};

/// One thread's share of the sorted triangles.
struct alignas(64) Bins {
  std::vector<BinnedTriangle> triangles;
  std::vector<std::vector<uint32_t>> bands;  ///< Positions in `triangles`.
};

/// The winning fragments of one band, with depths and ids apart so that rows of them vectorise.
class alignas(64) Band {
 public:
  void reset(const Rectangle& area, const uint64_t* behind) {
    area_ = area;
    pitch_ = area.width() + kLanes;
    peeling_ = behind != nullptr;
    const std::size_t size = static_cast<std::size_t>(pitch_) * area.height();
    depths_.assign(size, kInfinity<float>);
    triangles_.assign(size, -1);
    if (!peeling_) return;

    peeled_.resize(size);
    for (int y = 0; y < area.height(); ++y) {
      for (int x = 0; x < area.width(); ++x)
        peeled_[y * pitch_ + x] = Fragment::from_word(*behind++);
    }
  }

  void draw(const BinnedTriangle& triangle, const Extent& extent) {
    const Rectangle bounds = triangle.snapped.bounds(extent);
    if (triangle.snapped.compact()) {
      return fill(triangle.snapped.patch<int>(bounds.left, bounds.top), bounds, bounds,
                  triangle.id);
    }
    const Rectangle tiles = (bounds & area_).tiles();
    for (int column = tiles.left; column < tiles.right; ++column) {
      const Rectangle tile = Rectangle::of_tile(column, tiles.top);
      const Patch patch = triangle.snapped.patch<int64_t>(tile.left, tile.top);
      if (patch.may_cover_tile()) fill(patch, tile, tile & bounds, triangle.id);
    }
  }

  [[nodiscard]] uint64_t word(int x, int y) const {
    const int i = (y - area_.top) * pitch_ + x;
    return triangles_[i] < 0 ? Fragment::kNone : Fragment{depths_[i], triangles_[i]}.word();
  }

 private:
  /// Draws the `pixels` of a patch whose origin is the corner of `frame`.
  void fill(const Patch& patch, const Rectangle& frame, Rectangle pixels, int id) {
    pixels = pixels & area_;
    const int first = pixels.left - frame.left;
    const int end = pixels.right - frame.left;
    for (int y = pixels.top; y < pixels.bottom; ++y) {
      const int row = (y - area_.top) * pitch_ + frame.left;
      for (int x = first; x < end; x += kLanes) {
        if (peeling_) fill_lanes<true>(patch, x, y - frame.top, end, row + x, id);
        else fill_lanes<false>(patch, x, y - frame.top, end, row + x, id);
      }
    }
  }

  /// Free of branches, and working on copies, so that the compiler makes one vector step of it.
  template <bool kPeeling>
  void fill_lanes(const Patch patch, int x, int y, int end, int at, int id) {
    float depths[kLanes];
    int triangles[kLanes];
    std::memcpy(depths, &depths_[at], sizeof(depths));
    std::memcpy(triangles, &triangles_[at], sizeof(triangles));
    BACKLIT_DO_NOT_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      const Fragment fragment{patch.depth_at(x + lane, y), id};
      bool wins = (x + lane < end) & patch.covers(x + lane, y) &
                  fragment.hides({depths[lane], triangles[lane]});
      if constexpr (kPeeling) wins &= fragment.lies_behind(peeled_[at + lane]);
      depths[lane] = wins ? fragment.depth : depths[lane];
      triangles[lane] = wins ? id : triangles[lane];
    }
    std::memcpy(&depths_[at], depths, sizeof(depths));
    std::memcpy(&triangles_[at], triangles, sizeof(triangles));
  }

  Rectangle area_{};
  int pitch_ = 0;
  bool peeling_ = false;
  std::vector<float> depths_;
  std::vector<int> triangles_;
  std::vector<Fragment> peeled_;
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
      std::vector<Run> runs;
      for (int64_t load = 0; image < drawing_.extent.images && load < kTrianglesPerGroup; ++image) {
        const auto [first, end] = drawing_.range(image);
        for (int t = first; t < end; t += kTrianglesPerTask) {
          runs.push_back({image, t, min(end, t + kTrianglesPerTask)});
        }
        load += end - first + bands_per_image_;
      }

      const int bands = (image - first_image_) * bands_per_image_;
      for (Bins& bins : bins_) {
        bins.triangles.clear();
        bins.bands.resize(bands);
        for (auto& band : bins.bands) band.clear();
      }
      parallel_for(cpu_, std::ssize(runs), 1,
                   [&](int64_t i, int64_t) { vectorized([&] { sort(runs[i]); }); });
      parallel_for(cpu_, bands, 1,
                   [&](int64_t i, int64_t) { vectorized([&] { finish(static_cast<int>(i)); }); });
    }
  }

 private:
  struct Run {
    int image, first, end;
  };

  void sort(const Run& run) {
    Bins& bins = bins_[current_worker()];
    for (int triangle = run.first; triangle < run.end; ++triangle) {
      SnappedTriangle snapped;
      const Placement placement = drawing_.set_up(run.image, triangle, snapped);
      if (placement == Placement::Inside) add(bins, run.image, {snapped, triangle});
      if (placement != Placement::Crossing) continue;

      const auto polygon = drawing_.clip(run.image, triangle);
      for (int i = 0; i < polygon.pieces; ++i) {
        snapped = polygon.piece(i);
        if (drawing_.accept(snapped)) add(bins, run.image, {snapped, triangle});
      }
    }
  }

  void add(Bins& bins, int image, const BinnedTriangle& triangle) {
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
               behind != nullptr ? behind + extent.pixel(image, 0, top).index : nullptr);
    for (const Bins& bins : bins_) {
      for (const uint32_t i : bins.bands[index]) band.draw(bins.triangles[i], extent);
    }

    const Geometry<Real> geometry = drawing_.geometry;
    const RasterWriter<Real> writer = writer_;
    for (int y = top; y < bottom; ++y) {
      for (int x = 0; x < extent.width; ++x) {
        writer.write(geometry, extent.pixel(image, x, y), band.word(x, y));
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
template void for_each_pixel(Cpu&, const Extent&, const RasterizeBackward<float>&);
template void for_each_pixel(Cpu&, const Extent&, const RasterizeBackward<double>&);

}  // namespace backlit::mesh
