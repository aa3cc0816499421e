// Rendering on the CPU: a task culls and sorts one tile's candidates, and integrates its rays.
#include <algorithm>
#include <vector>

#include "core/parallel.h"
#include "ellipsoids/gradients.h"
#include "ellipsoids/ray_adjoint.h"
#include "ellipsoids/render/grid.h"
#include "ellipsoids/schedules.h"

namespace backlit::ellipsoids {
namespace {

/// A tile's candidates, nearest first, with their shapes laid out for vector instructions.
template <class Real>
class TileList {
 public:
  static constexpr uint32_t kBatch = 16;

  void fill(const TileGrid<Real>& grid, int64_t tile) {
    const ScreenBox box = grid.box_of(tile);
    const int64_t view = grid.tiling.place(tile).view;
    candidates_.clear();
    Run run;
    for (int index = 0; grid.binned_near(view, box, index, run); ++index) {
      for (uint32_t i = run.begin; i < run.end; ++i) {
        if (!grid.boxes[i].overlaps(box)) continue;
        const Candidate candidate = grid.candidate(grid.tiles[tile].frustum, grid.binned[i].row());
        if (is_finite(candidate.nearest())) candidates_.push_back(candidate);
      }
    }
    std::sort(candidates_.begin(), candidates_.end());

    batches_.resize(divide_up(size(), kBatch));
    for (uint32_t i = 0; i < size(); ++i) {
      const auto numbers = bit_cast<Vec<Real, kNumbers>>(grid.entries[candidates_[i].row()]);
      for (int n = 0; n < kNumbers; ++n) batches_[i / kBatch].numbers[n][i % kBatch] = numbers[n];
    }
  }

  [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(candidates_.size()); }
  Candidate operator[](uint32_t i) const { return candidates_[i]; }

  /// A bit for each candidate of a batch that the ray crosses.
  [[nodiscard]] uint32_t crossed(uint32_t batch, const Vec3<Real>& direction) const {
    const auto& n = batches_[batch].numbers;
    uint32_t bits = 0;
    for (uint32_t i = 0; i < kBatch; ++i) {
      const UnitSphereFrame<Real> frame{
          {{n[0][i], n[1][i], n[2][i]}, {n[3][i], n[4][i], n[5][i]}, {n[6][i], n[7][i], n[8][i]}},
          {n[9][i], n[10][i], n[11][i]}};
      bits |= static_cast<uint32_t>(static_cast<bool>(Chord<Real>(frame, direction))) << i;
    }
    return bits & ((1U << min(size() - batch * kBatch, kBatch)) - 1);
  }

 private:
  static constexpr int kNumbers = sizeof(UnitSphereFrame<Real>) / sizeof(Real);
  struct Batch {
    Real numbers[kNumbers][kBatch];
  };

  std::vector<Candidate> candidates_;
  std::vector<Batch> batches_;
};

/// A hit's id is its row.
template <class Real>
class ListSource : public CachesNothing<Real, ListSource<Real>> {
 public:
  using Team = SingleRay;

  ListSource(const Scene<Real>& scene, const TileGrid<Real>& grid, const TileList<Real>& list,
             const Vec3<Real>& direction)
      : scene_(scene), grid_(grid), list_(list), direction_(direction) {}

  void restart() { batches_ = crossed_ = 0; }

  template <class Visitor>
  Real feed(Visitor& visitor) {
    constexpr uint32_t kBatch = TileList<Real>::kBatch;
    for (;; crossed_ &= crossed_ - 1) {
      while (crossed_ == 0) {
        const uint32_t first = batches_ * kBatch;
        if (first >= list_.size() || list_[first].nearest() >= visitor.horizon()) {
          return kInfinity<Real>;
        }
        crossed_ = list_.crossed(batches_++, direction_);
      }
      const Candidate next = list_[(batches_ - 1) * kBatch + lowest_bit(crossed_)];
      const Real nearest = next.nearest();
      if (nearest >= visitor.horizon() || visitor.room() <= 0) return nearest;
      const UnitSphereFrame<Real>& candidate = frame(next.row());
      const Chord<Real> chord(candidate, direction_);
      visitor.visit(Hit<Real>::beyond(nearest, next.row(), candidate, chord));
    }
  }

  static int64_t row(uint32_t id) { return id; }
  [[nodiscard]] const UnitSphereFrame<Real>& frame(uint32_t id) const { return grid_.entries[id]; }
  [[nodiscard]] Material<Real> material(uint32_t id) const {
    return scene_.towards(grid_.materials[id], id, direction_);
  }

 private:
  const Scene<Real>& scene_;
  const TileGrid<Real>& grid_;
  const TileList<Real>& list_;
  Vec3<Real> direction_;
  uint32_t batches_ = 0;  // How many have been tested,
  uint32_t crossed_ = 0;  // and which of the latest are still to be visited.
};

template <class Real, class Problem>
void render_tile(const Problem& problem, const TileGrid<Real>& grid, const TileList<Real>& list,
                 const TilePlace& place) {
  for (int pixel = 0; pixel < kTilePixels; ++pixel) {
    const Ray<Real> ray = tile_ray(problem.rays, place, pixel);
    ListSource<Real> source(problem.scene, grid, list, ray.direction.unit);
    if (problem.has_moments()) integrate<ExactMoments<Real>>(problem, ray, source);
    else integrate<NoMoments<Real>>(problem, ray, source);
  }
}

}  // namespace

template <class Real, template <class> class Problem>
void render(Cpu& cpu, const Problem<Real>& problem, const Real* world_to_camera) {
  const TileGrid<Real> grid = build_grid(cpu, problem.scene, problem.rays, world_to_camera);
  integrate_and_reduce(cpu, problem, [&](const Problem<Real>& summing) {
    parallel_for(cpu, grid.tiling.count, 2, [&](int64_t begin, int64_t end) {
      const Problem<Real>& own = summing.for_this_thread();
      TileList<Real> list;
      for (int64_t tile = begin; tile < end; ++tile) {
        list.fill(grid, tile);
        vectorized([&] { render_tile(own, grid, list, grid.tiling.place(tile)); });
      }
    });
  });
}

template void render(Cpu&, const Forward<float>&, const float*);
template void render(Cpu&, const Forward<double>&, const double*);
template void render(Cpu&, const Backward<float>&, const float*);
template void render(Cpu&, const Backward<double>&, const double*);

}  // namespace backlit::ellipsoids
