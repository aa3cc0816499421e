// Sets up the accumulators of an adjoint, runs it, and finishes the sums:
//
//     Summation<Real> summation(backend, terms);
//     summation.into(grad_positions, problem.grad_positions);
//     summation.run([&] { schedule(backend, problem); });
//
// In deterministic mode the adjoint runs twice, and must hand in the same terms both times:
// whatever it sums by itself beforehand, it must sum in a fixed order. Its other writes must bear
// repeating.
#pragma once

#include <deque>

#include "core/accumulator.h"
#include "core/backend.h"

namespace backlit {

template <class Real>
class Summation {
 public:
  /// `terms` is roughly how many numbers the adjoint adds to one array.
  Summation(Backend& backend, int64_t terms) : backend_(backend), terms_(terms) {}

  /// Has `accumulator` sum into `array`, which is of type Real or of 16 bits. An
  /// array that is absent or empty leaves the accumulator false.
  void into(const MutableArray& array, Accumulator<Real>& accumulator);

  /// Like `into`, for an adjoint that adds through `for_block`. A GPU serialises atomics on one
  /// cache line, so where very many terms fall on a small array, its blocks add to several copies.
  void into_copies(const MutableArray& array, Accumulator<Real>& accumulator);

  template <class Adjoint>
  void run(const Adjoint& adjoint) {
    run(adjoint, [] {});
  }

  /// `afterwards` may work on the accumulators' finished `sums`, before any is cut to 16 bits.
  template <class Adjoint, class Afterwards>
  void run(const Adjoint& adjoint, const Afterwards& afterwards) {
    adjoint();
    if (begin_second_pass()) adjoint();
    finish();
    afterwards();
    store();
  }

 private:
  struct Destination {
    MutableArray array;
    Accumulator<Real>* accumulator;
    std::vector<Real*> private_sums;
    int64_t count;  ///< Of the sums, all copies included.
  };

  void give_threads_private_sums(Destination& destination);
  bool begin_second_pass();
  void finish();
  void store();

  Backend& backend_;
  int64_t terms_;
  std::deque<Destination> destinations_;
};

}  // namespace backlit
