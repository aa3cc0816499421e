#include "train/large_steps.h"

#include "core/operator.h"
#include "core/pointwise.h"

namespace backlit {
namespace {

// The rounds of smoothing grow as its square root.
constexpr double kMostStiffness = 1e6;

struct LargeStep {
  static constexpr auto kName = "large_step";
  Array vertices, gradient, mean, square, starts, neighbors;
  int64_t count = 1;
  double length = 0, stiffness = 0, fairing = 0;
  MutableArray next_vertices, next_mean, next_square;

  void declare(Table& t) const {
    t.operation = "LargeSteps";
    t.option("count", count).between(1, 0x1p53);
    t.option("length", length).must_be("finite", [](double value) { return is_finite(value); });
    t.option("stiffness", stiffness).between(0, kMostStiffness);
    t.option("fairing", fairing).between(0, 1);
    t.input("vertices", vertices, kReal, "V 3");
    t.input("gradient", gradient, kReal, "V 3");
    t.input("mean", mean, kReal, "V 3");
    t.input("square", square, kReal, "V 1");
    t.size("S", t["V"] + 1);
    t.input("starts", starts, Dtype::Int32, "S");
    t.input("neighbors", neighbors, Dtype::Int32, "E");
    t.limit("S", INT32_MAX);
    t.limit("E", INT32_MAX);
    t.output("next_vertices", next_vertices, kReal, "V 3");
    t.output("next_mean", next_mean, kReal, "V 3");
    t.output("next_square", next_square, kReal, "V 1");
  }

  void forward(const Context& context, const Checks& check) const {
    const large_steps::Graph graph{starts.as<int32_t>(), neighbors.as<int32_t>(),
                                   static_cast<int32_t>(check["V"]),
                                   static_cast<int32_t>(check["E"])};
    with_real(check.real(), [&]<class Real>() {
      const large_steps::Step<Real> work{graph,
                                         vertices.as<Real>(),
                                         gradient.as<Real>(),
                                         mean.as<Real>(),
                                         square.as<Real>(),
                                         next_vertices.as<Real>(),
                                         next_mean.as<Real>(),
                                         next_square.as<Real>(),
                                         count,
                                         static_cast<Real>(length),
                                         static_cast<Real>(stiffness),
                                         static_cast<Real>(fairing)};
      on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
    });
  }
};

const Registration<LargeStep> kRegistration;

}  // namespace
}  // namespace backlit
