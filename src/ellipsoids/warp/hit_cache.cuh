// The backward pass of a warp tile.
//
// Lanes cross surfaces each in its own order, so summing a hit as it ends takes a row of atomic
// additions from every lane. Instead each lane caches its adjoint state at every surface. A second
// scan of the list then sums each candidate's hits within the warp, and adds that once.
#pragma once

#include "ellipsoids/ray_adjoint.h"
#include "ellipsoids/warp/source.cuh"

namespace backlit::ellipsoids {

/// One warp's adjoint states, by crossing and lane.
template <class Real>
struct HitCache {
  static constexpr uint32_t kCandidates = 256;
  AdjointState<Real> states[2 * kCandidates][warp::kSize];
};

/// What another lane must know of a ray to find its hits' terms.
template <class Real>
struct alignas(16) SharedRay {
  AdjointState<Real> at_start, at_stop;
  Vec3<Real> direction;
  Pass<Real> pass;
  Vec3<Real> grad_color, origin;
};

/// A warp's shared memory for that scan.
template <class Real>
union ReductionMemory {
  warp::Columns<Real, kHitColumns> columns;
  SharedRay<Real> rays[warp::kSize];
};

/// With `kFastPath`, only the primitives get gradients, and they have no higher harmonics.
template <class Real, class Listed, bool kFastPath>
class CachingSource : public Listed {
  using State = AdjointState<Real>;
  static constexpr uint32_t kCached = HitCache<Real>::kCandidates;

 public:
  BACKLIT_DEVICE CachingSource(const Listed& listed, const Backward<Real>& problem,
                               HitCache<Real>& cache, ReductionMemory<Real>& memory)
      : Listed(listed),
        problem_(problem),
        states_(in_register(cache.states[0] + warp::lane())),
        memory_(memory) {}

  [[nodiscard]] BACKLIT_DEVICE bool is_cached(uint32_t id) const {
    return this->is_listed() && id < kCached;
  }

  /// For this lane's ray, or that of a lane so many further on.
  [[nodiscard]] BACKLIT_DEVICE State& cached(Crossing crossing, int lanes = 0) const {
    return states_[static_cast<int>(crossing.bits) * warp::kSize + lanes];
  }

  template <class Adjoint>
  BACKLIT_DEVICE void settle(Adjoint& adjoint, const Pass<Real>& pass, bool /*ends_inside*/) {
    const bool has_uncached = !kFastPath || reduce_by_quads(adjoint, pass);
    if (!has_uncached) return;
    Scan<Adjoint> scan{*this, adjoint, pass};
    this->restart(kFastPath ? kCached : 0);
    this->feed(scan);
  }

 private:
  /// All lanes are at the same candidate, each with its own ray.
  template <class Adjoint>
  struct Scan {
    CachingSource& source;
    Adjoint& adjoint;
    Pass<Real> pass;

    [[nodiscard]] BACKLIT_DEVICE Real horizon() const { return pass.stop; }
    static BACKLIT_DEVICE int room() { return kEndlessRoom; }

    BACKLIT_DEVICE void visit(const Hit<Real>& hit) {
      const bool met = pass.meets(hit);
      if (kFastPath || !source.is_cached(hit.id)) {
        if (met && !pass.has_exit(hit)) adjoint.cut_off(hit.id);
      } else if (warp::any(met)) {
        const int64_t row = source.row(hit.id);
        source.add(row, met ? terms_of(hit, row) : HitTerms<Real>{});
      }
    }

    BACKLIT_DEVICE HitTerms<Real> terms_of(const Hit<Real>& hit, int64_t row) {
      State entry = adjoint.at_start();
      State exit;
      if (pass.has_entry(hit)) entry = source.cached(Crossing::entry(hit.id));
      if (pass.has_exit(hit)) exit = source.cached(Crossing::exit(hit.id));
      const Material<Real> material = source.material(hit.id);
      if (!pass.has_exit(hit)) exit = adjoint.at_stop(material);
      return adjoint.terms_of(row, material, hit.frame, hit.chord, entry, exit);
    }
  };

  BACKLIT_DEVICE void add(int64_t row, const HitTerms<Real>& terms) const {
    if (!problem_.sums) return;
    const int64_t first = row * problem_.columns();
    const int column = warp::lane();
    const Real sum = memory_.columns.sum_each(terms);
    if (column < kHitColumns) problem_.sums.add(first + column, sum);

    if (problem_.scene.coefficients == 1) return;
    BACKLIT_DO_NOT_UNROLL
    for (int channel = 0; channel < 3; ++channel) {
      const Real higher = memory_.columns.sum_each(grad_color_in(terms)[channel] *
                                                   sh::basis<kDegree>(this->direction()));
      if (column > 0 && column < problem_.scene.coefficients) {
        problem_.sums.add(first + kFeatureColumn + 3 * column + channel, higher);
      }
    }
  }

  /// Four lanes take each candidate, and sum its hits in their registers: half the work of a sum
  /// across the warp. Returns whether the rays reach beyond the cached candidates.
  template <class Adjoint>
  BACKLIT_DEVICE bool reduce_by_quads(const Adjoint& adjoint, const Pass<Real>& pass) const {
    constexpr int kQuad = 4;
    warp::sync();
    memory_.rays[warp::lane()] = {adjoint.at_start(),
                                  adjoint.integral().at_cut(),
                                  this->direction(),
                                  pass,
                                  adjoint.integral().grad_color(),
                                  this->origin()};
    warp::sync();
    const Real horizon = warp::maximum(pass.stop);
    for (uint32_t id = warp::lane() / kQuad;; id += warp::kSize / kQuad) {
      const Candidate candidate = this->listed(id);
      const bool is_near = candidate.nearest() < horizon;
      if (const bool goes_on = warp::any(is_near); !goes_on || id >= kCached) {
        warp::sync();
        return goes_on;
      }
      const HitTerms<Real> terms = is_near ? sum_of_hits<kQuad>(id, candidate) : HitTerms<Real>{};

      // Each lane of the quad is to end up with four columns in a row.
      HitTerms<Real> dealt;
      BACKLIT_UNROLL
      for (int i = 0; i < kHitColumns; ++i) dealt[i] = terms[i % kQuad * 4 + i / kQuad];
      const Vec4<Real> sums = warp::sum_in_groups<kQuad>(dealt);
      if (!is_zero(sums)) {
        problem_.sums.add_row(int64_t{candidate.row()} * kQuad + warp::lane() % kQuad, sums);
      }
    }
  }

  /// Over every `Stride`th ray. Two at a time, so that their states are loaded together.
  template <int Stride>
  [[nodiscard]] BACKLIT_DEVICE HitTerms<Real> sum_of_hits(uint32_t id, Candidate candidate) const {
    const auto entry = this->primitives().entries[candidate.row()];
    const Material<Real> material = this->primitives().materials[candidate.row()];
    HitTerms<Real> sum{};
    BACKLIT_DO_NOT_UNROLL
    for (int first = warp::lane() % Stride; first < warp::kSize; first += 2 * Stride) {
      bool met[2];
      Chord<Real> chords[2];
      State entries[2], exits[2];
      BACKLIT_UNROLL
      for (int i = 0; i < 2; ++i) {
        const SharedRay<Real>& ray = memory_.rays[first + i * Stride];
        const int lanes = first + i * Stride - warp::lane();
        const UnitSphereFrame<Real> frame = entry.from(ray.origin);
        chords[i] = Chord<Real>(frame, ray.direction);
        const auto hit = Hit<Real>::beyond(candidate.nearest(), id, frame, chords[i]);
        met[i] = ray.pass.meets(hit);
        entries[i] = ray.at_start;
        exits[i] = ray.at_stop;
        if (met[i] & ray.pass.has_entry(hit)) entries[i] = cached(Crossing::entry(id), lanes);
        if (met[i] & ray.pass.has_exit(hit)) exits[i] = cached(Crossing::exit(id), lanes);
      }
      BACKLIT_UNROLL
      for (int i = 0; i < 2; ++i) {
        const Vec3<Real> grad_color = memory_.rays[first + i * Stride].grad_color;
        if (met[i]) add_hit_terms(sum, material, chords[i], entries[i], exits[i], grad_color);
      }
    }
    return sum;
  }

  const Backward<Real>& problem_;
  State* states_;
  ReductionMemory<Real>& memory_;
};

}  // namespace backlit::ellipsoids
