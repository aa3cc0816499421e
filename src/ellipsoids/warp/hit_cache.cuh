// The backward pass of a warp tile.
//
// Lanes cross surfaces each in its own order, so summing a hit as it ends takes a row of atomic
// additions from every lane. Instead each lane caches its hits, and they are summed afterwards,
// candidate by candidate.
#pragma once

#include "ellipsoids/ray_adjoint.h"
#include "ellipsoids/warp/source.cuh"

namespace backlit::ellipsoids {

/// What one warp keeps of a pass, for the first candidates of its list.
template <class Real>
struct alignas(128) HitCache {
  static constexpr uint32_t kCandidates = 512;
  CachedHit<Real> hits[kCandidates][warp::kSize];
  uint32_t lanes[kCandidates];  ///< Those that may have hit each.
};

/// What another lane must know of a ray to find its hits' terms.
template <class Real>
struct alignas(16) SharedRay {
  AdjointState<Real> at_stop;
  Vec3<Real> direction;
  Pass<Real> pass;
  Vec3<Real> grad_color, origin;
};

/// A candidate that some lanes have hit.
struct alignas(16) Struck {
  Candidate candidate;
  uint32_t id, lanes;
};

/// A warp's shared memory for the sums.
template <class Real>
union ReductionMemory {
  static constexpr uint32_t kStruck = 128;

  warp::Columns<Real, kHitColumns> columns;
  struct Hits {
    SharedRay<Real> rays[warp::kSize];
    Struck struck[kStruck];
  } hits;
};

/// With `kFastPath`, only the primitives get gradients, and they have no higher harmonics.
template <class Real, class Listed, bool kFastPath>
class CachingSource : public Listed {
  static constexpr uint32_t kCached = HitCache<Real>::kCandidates;
  static constexpr uint32_t kStruck = ReductionMemory<Real>::kStruck;
  static constexpr int kQuad = 4, kQuads = warp::kSize / kQuad;

 public:
  BACKLIT_DEVICE CachingSource(const Listed& listed, const Backward<Real>& problem,
                               HitCache<Real>& cache, ReductionMemory<Real>& memory)
      : Listed(listed),
        problem_(problem),
        hits_(in_register(cache.hits[0] + warp::lane())),
        lanes_(cache.lanes),
        memory_(memory) {}

  [[nodiscard]] BACKLIT_DEVICE bool is_cached(uint32_t id) const {
    return this->is_listed() && id < kCached;
  }

  /// For this lane's ray, or that of a lane so many further on.
  [[nodiscard]] BACKLIT_DEVICE CachedHit<Real>& cached(uint32_t id, int lanes = 0) const {
    return hits_[static_cast<int>(id) * warp::kSize + lanes];
  }

  /// One way for all, since a second copy of the sweep would not fit the instruction cache.
  template <class Body>
  BACKLIT_DEVICE void with_materials(const Body& body) const {
    body([&](uint32_t id) { return this->material(id); });
  }

  template <class Visitor>
  BACKLIT_DEVICE Real feed(Visitor& visitor) {
    if constexpr (!kFastPath) return Listed::feed(visitor);
    NotingLanes<Visitor> noting{visitor, lanes_};
    return Listed::feed(noting);
  }

  template <class Adjoint>
  BACKLIT_DEVICE void settle(Adjoint& adjoint, const Pass<Real>& pass, bool /*ends_inside*/) {
    const bool has_uncached = !kFastPath || sum_cached(adjoint, pass);
    if (!has_uncached) return;
    Scan<Adjoint> scan{*this, adjoint, pass};
    this->restart(kFastPath ? kCached : 0);
    Listed::feed(scan);
  }

 private:
  template <class Visitor>
  struct NotingLanes {
    Visitor& visitor;
    uint32_t* lanes;

    [[nodiscard]] BACKLIT_DEVICE Real horizon() const { return visitor.horizon(); }
    [[nodiscard]] BACKLIT_DEVICE int room() const { return visitor.room(); }

    BACKLIT_DEVICE void visit(const Hit<Real>& hit) {
      const uint32_t met =
          warp::ballot(hit.exists & (hit.entry < horizon()) & (hit.exit >= visitor.start()));
      if (hit.id < kCached) lanes[hit.id] = met;
      visitor.visit(hit);
    }
  };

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
      const CachedHit<Real> cached = source.cached(hit.id);
      const Material<Real> material = source.material(hit.id);
      const Passage<Real> passage =
          pass.has_exit(hit) ? cached.passage
                             : Passage<Real>::between(cached.entry, adjoint.at_stop(material));
      return adjoint.terms_of(row, material, hit.frame, hit.chord, passage);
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

  /// Returns whether the rays went beyond the cached candidates.
  template <class Adjoint>
  BACKLIT_DEVICE bool sum_cached(const Adjoint& adjoint, const Pass<Real>& pass) const {
    warp::sync();
    memory_.hits.rays[warp::lane()] = {adjoint.integral().at_cut(), this->direction(), pass,
                                       adjoint.integral().grad_color(), this->origin()};
    const uint32_t cached = min(this->visited(), kCached);
    for (uint32_t first = 0; first < cached; first += kStruck)
      sum_struck(list_struck(first, cached));
    warp::sync();
    return this->visited() > kCached;
  }

  /// The first lane of each quad that has one of these.
  static BACKLIT_DEVICE uint32_t quads_of(uint32_t lanes) {
    lanes |= lanes >> 2;
    return (lanes | lanes >> 1) & 0x11111111;
  }

  /// Lists them by their number of hits, so that those that are summed together take as long.
  [[nodiscard]] BACKLIT_DEVICE uint32_t list_struck(uint32_t first, uint32_t end) const {
    Struck own[kStruck / warp::kSize];
    uint32_t id = first + warp::lane();
    BACKLIT_UNROLL
    for (Struck& struck : own) {
      struck = {this->listed(id), id, id < end ? lanes_[id] : 0};
      id += warp::kSize;
    }
    uint32_t count = 0;
    warp::sync();
    BACKLIT_DO_NOT_UNROLL
    for (int pairs = kQuads / 2; pairs > 0; --pairs) {
      BACKLIT_UNROLL
      for (const Struck& struck : own) {
        const bool is_due = (count_bits(quads_of(struck.lanes)) + 1) / 2 == pairs;
        const uint32_t slot = warp::take_slot(count, is_due);
        if (is_due) memory_.hits.struck[slot] = struck;
      }
    }
    warp::sync();
    return count;
  }

  /// Four lanes take each candidate, and sum its hits in their registers.
  BACKLIT_DEVICE void sum_struck(uint32_t count) const {
    BACKLIT_DO_NOT_UNROLL
    for (uint32_t first = 0; first < count; first += kQuads) {
      const uint32_t place = first + warp::lane() / kQuad;
      Struck struck = memory_.hits.struck[min(place, count - 1)];
      if (place >= count) struck.lanes = 0;
      const HitTerms<Real> terms = share_of_hits(struck);

      // Each lane of the quad is to end up with four columns in a row.
      HitTerms<Real> dealt;
      BACKLIT_UNROLL
      for (int i = 0; i < kHitColumns; ++i) dealt[i] = terms[i % kQuad * 4 + i / kQuad];
      const Vec4<Real> sums = warp::sum_in_groups<kQuad>(dealt);
      if (!is_zero(sums)) {
        problem_.sums.add_row(int64_t{struck.candidate.row()} * kQuad + warp::lane() % kQuad, sums);
      }
    }
  }

  [[nodiscard]] BACKLIT_DEVICE HitTerms<Real> share_of_hits(const Struck& struck) const {
    const auto entry = this->primitives().entries[struck.candidate.row()];
    const Material<Real> material = this->primitives().materials[struck.candidate.row()];
    HitTerms<Real> sum{};
    BACKLIT_DO_NOT_UNROLL
    for (uint32_t quads = quads_of(struck.lanes); quads != 0; quads &= quads - 1) {
      const int lane = lowest_bit(quads) + warp::lane() % kQuad;
      CachedHit<Real> kept{};
      if ((struck.lanes >> lane & 1) != 0) kept = cached(struck.id, lane - warp::lane());
      const SharedRay<Real>& ray = memory_.hits.rays[lane];
      const UnitSphereFrame<Real> frame = entry.from(ray.origin);
      const Chord<Real> chord(frame, ray.direction);
      const auto hit = Hit<Real>::beyond(struck.candidate.nearest(), struck.id, frame, chord);
      if (!ray.pass.has_exit(hit)) kept.passage = Passage<Real>::between(kept.entry, ray.at_stop);
      if (ray.pass.meets(hit)) add_hit_terms(sum, material, chord, kept.passage, ray.grad_color);
    }
    return sum;
  }

  const Backward<Real>& problem_;
  CachedHit<Real>* hits_;
  uint32_t* lanes_;
  ReductionMemory<Real>& memory_;
};

}  // namespace backlit::ellipsoids
