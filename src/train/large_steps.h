// One step of an optimiser for vertices that takes large, smooth steps (Nicolet et al. 2021).
//
// Silhouettes give gradients to a few vertices only. Spreading both the gradient and the step by
// (I + λL)⁻¹, where L is the mesh's uniform Laplacian, makes whole regions move together and keeps
// the mesh from tangling. Every sum has a fixed order, so the step is deterministic.
#pragma once

#include "core/backend.h"
#include "core/vec.h"

namespace backlit::large_steps {

/// Each vertex's neighbours, as compressed rows.
struct Graph {
  const int32_t* starts;
  const int32_t* neighbors;
  int32_t vertex_count;
  int32_t neighbor_count;

  /// The mean of `values` over a vertex's neighbours, or its own value if it has none.
  template <class Real>
  [[nodiscard]] BACKLIT_HD Vec3<Real> neighbor_mean(const Real* values, int64_t vertex) const {
    const int32_t begin = clamp(starts[vertex], 0, neighbor_count);
    const int32_t end = clamp(starts[vertex + 1], begin, neighbor_count);
    if (begin == end) return load_row<3>(values, vertex);
    Vec3<Real> sum{};
    for (int32_t i = begin; i < end; ++i) {
      sum += load_row<3>(values, clamp(neighbors[i], 0, vertex_count - 1));
    }
    return Real(1) / static_cast<Real>(end - begin) * sum;
  }

  template <class Real>
  [[nodiscard]] BACKLIT_HD Vec3<Real> laplacian(const Real* values, int64_t vertex) const {
    return load_row<3>(values, vertex) - neighbor_mean(values, vertex);
  }
};

/// One round of Chebyshev's acceleration of Jacobi's iteration for (I + λL) x = b. Unlike conjugate
/// gradients it needs no dot products, and is the same linear map every time.
template <class Real>
struct ChebyshevRound {
  Graph graph;
  const Real* right;
  const Real* current;  ///< Null in the first round, which starts from zero.
  const Real* before;   ///< Null in the first two.
  Real* next;           ///< May be `before`.
  Real radius;          ///< Of Jacobi's iteration matrix: λ / (1 + λ).
  Real weight;

  BACKLIT_HD void operator()(int64_t vertex) const {
    Vec3<Real> x = (1 - radius) * load_row<3>(right, vertex);
    if (current != nullptr) x = weight * (x + radius * graph.neighbor_mean(current, vertex));
    if (before != nullptr) x += (1 - weight) * load_row<3>(before, vertex);
    store_row(next, vertex, x);
  }
};

/// Sums each of `parts` interleaved shares of `count` numbers.
template <class Real>
struct PartialSums {
  const Real* terms;
  int64_t count;
  int parts;
  Real* sums;

  BACKLIT_HD void operator()(int64_t part) const {
    Real sum = 0;
    for (int64_t i = part; i < count; i += parts) sum += terms[i];
    sums[part] = sum;
  }
};

template <class Real>
struct Step {
  static constexpr Real kMeanDecay = Real(0.8);
  static constexpr Real kSquareDecay = Real(0.99);
  /// A share of the mean squared gradient. Fainter gradients take small steps.
  static constexpr Real kFloor = Real(0.1);

  Graph graph;
  const Real *vertices, *gradient, *mean, *square;
  Real *next_vertices, *next_mean, *next_square;
  int64_t count;  ///< Of the steps, this one included.
  Real length, stiffness, fairing;

  /// Adam's moments, with one square for all three axes.
  struct UpdateMoments {
    Step step;
    const Real* spread;

    BACKLIT_HD void operator()(int64_t vertex) const {
      const Vec3<Real> g = load_row<3>(spread, vertex);
      const Vec3<Real> kept = kMeanDecay * load_row<3>(step.mean, vertex);
      store_row(step.next_mean, vertex, kept + (1 - kMeanDecay) * g);
      step.next_square[vertex] =
          kSquareDecay * step.square[vertex] + (1 - kSquareDecay) * dot(g, g);
    }
  };

  struct Normalize {
    Step step;
    const Real* total_square;
    Real scale;
    Real* direction;

    BACKLIT_HD void operator()(int64_t vertex) const {
      const Real least = kFloor * *total_square / static_cast<Real>(step.graph.vertex_count);
      const Real size = sqrt(step.next_square[vertex] + least + Real(1e-30));
      store_row(direction, vertex, scale / size * load_row<3>(step.next_mean, vertex));
    }
  };

  /// result = base - scale * (L values, or the values themselves). A null base is zero.
  struct Subtract {
    Graph graph;
    const Real *base, *values;
    bool of_laplacian;
    Real scale;
    Real* result;

    BACKLIT_HD void operator()(int64_t vertex) const {
      const Vec3<Real> term =
          of_laplacian ? graph.laplacian(values, vertex) : load_row<3>(values, vertex);
      const Vec3<Real> from = base == nullptr ? Vec3<Real>{} : load_row<3>(base, vertex);
      store_row(result, vertex, from - scale * term);
    }
  };

  template <class Backend>
  void run(Backend& backend) const {
    const int64_t rows = graph.vertex_count;
    const auto buffer = [&] { return backend.template scratch<Real>(3 * rows); };
    Real* const own = buffer();
    Real* const pair[2] = {buffer(), buffer()};

    for_each(backend, rows, UpdateMoments{*this, spread(backend, gradient, pair)});
    const auto unbiased =
        std::sqrt(1 - std::pow(kSquareDecay, count)) / (1 - std::pow(kMeanDecay, count));
    for_each(
        backend, rows,
        Normalize{*this, total(backend, next_square), static_cast<Real>(length * unbiased), own});
    for_each(backend, rows,
             Subtract{graph, vertices, spread(backend, own, pair), false, 1, next_vertices});
    if (fairing == 0) return;

    // The squared Laplacian smooths without shrinking.
    for_each(backend, rows, Subtract{graph, nullptr, next_vertices, true, -1, own});
    for_each(backend, rows, Subtract{graph, next_vertices, own, true, fairing / 2, next_vertices});
  }

 private:
  /// (I + λL)⁻¹ `right` to within 10%, in one of a pair of arrays.
  template <class Backend>
  const Real* spread(Backend& backend, const Real* right, Real* const (&pair)[2]) const {
    const Real radius = stiffness / (1 + stiffness);
    const auto rounds = static_cast<int>(ceil(Real(1.5) * sqrt(1 + 2 * stiffness)));
    Real weight = 2;
    for (int round = 0; round <= rounds; ++round) {
      if (round > 0) weight = 1 / (1 - radius * radius * weight / 4);
      Real* const next = pair[round % 2];
      for_each(backend, graph.vertex_count,
               ChebyshevRound<Real>{graph, right, round > 0 ? pair[1 - round % 2] : nullptr,
                                    round > 1 ? next : nullptr, next, radius, weight});
    }
    return pair[rounds % 2];
  }

  /// The sum of a number for each vertex.
  template <class Backend>
  const Real* total(Backend& backend, const Real* terms) const {
    int64_t left = graph.vertex_count;
    for (const int parts : {4096, 64, 1}) {
      Real* const sums = backend.template scratch<Real>(parts);
      for_each(backend, parts, PartialSums<Real>{terms, left, parts, sums});
      terms = sums;
      left = parts;
    }
    return terms;
  }
};

}  // namespace backlit::large_steps
