// The operator for Adam. It has no outputs: it updates its inputs in place.
#include "train/adam.h"

#include <algorithm>

#include "backlit/train.h"
#include "core/operator.h"

namespace backlit {
namespace train {
namespace {

struct Adam {
  static constexpr auto kName = "adam_step";
  AdamOptions options;
  AdamParameter parameters[kMaxAdamTensors];

  void declare(Table& t) const {
    const auto is_decay = [](double beta) { return beta >= 0 && beta < 1; };
    const auto is_size = [](double x) { return x >= 0 && is_finite(x); };
    t.option("beta1", options.beta1).must_be("in [0, 1)", is_decay);
    t.option("beta2", options.beta2).must_be("in [0, 1)", is_decay);
    t.option("eps", options.eps).must_be("finite and not negative", is_size);
    for (int i = 0; i < kMaxAdamTensors; ++i) {
      const AdamParameter& p = parameters[i];
      const std::string n = std::to_string(i);
      const std::string values = "values." + n;
      ArrayRow& first = t.input(values, p.values, kReal, "E" + n);
      if (i > 0) first.optional();
      t.input("means." + n, p.means, kReal, "E" + n).required_with(values);
      t.input("squares." + n, p.squares, kReal, "E" + n).required_with(values);
      t.input("grads." + n, p.grads, kReal, "E" + n).required_with(values);
      t.input("rate_scales." + n, p.rate_scales, kReal, "C" + n).optional();
      t.option("rate." + n, p.rate).must_be("finite and not negative", is_size);
      t.option("step." + n, p.step).between(1, std::numeric_limits<int>::max());
      t.option("low." + n, p.low);
      t.option("high." + n, p.high);
    }
  }

  void validate(const Checks& check) const {
    for (const AdamParameter& p : parameters) {
      if (p.values && (columns(p) == 0 || p.values.shape.count() % columns(p) != 0)) {
        check.fail("the length of `rate_scales` must divide that of `values`");
      }
      if (!(p.low <= p.high)) check.fail("`low` must not exceed `high`");
    }
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      AdamStep<Real> step{};
      for (int i = 0; i < kMaxAdamTensors; ++i) {
        if (parameters[i].values) step.tensors[i] = tensor<Real>(parameters[i]);
      }
      on_backend(context, [&](auto& backend) { run_adam(backend, step); });
    });
  }

  static int64_t columns(const AdamParameter& p) {
    return p.rate_scales ? p.rate_scales.shape[0] : 1;
  }

  template <class Real>
  [[nodiscard]] AdamTensor<Real> tensor(const AdamParameter& p) const {
    const double mean_bias = 1 - std::pow(options.beta1, p.step);
    const double root_bias = sqrt(1 - std::pow(options.beta2, p.step));
    return {p.values.as<Real>(),
            p.means.as<Real>(),
            p.squares.as<Real>(),
            p.grads.as<Real>(),
            p.rate_scales.as<Real>(),
            p.values.shape.count(),
            columns(p),
            static_cast<Real>(1 - options.beta1),
            static_cast<Real>(1 - options.beta2),
            static_cast<Real>(p.rate * root_bias / mean_bias),
            static_cast<Real>(options.eps * root_bias),
            static_cast<Real>(p.low),
            static_cast<Real>(p.high)};
  }
};

const Registration<Adam> kRegistration;

}  // namespace
}  // namespace train

void adam_step(const Context& context, std::span<const AdamParameter> parameters,
               const AdamOptions& options) {
  while (!parameters.empty()) {
    const auto group =
        parameters.first(min<std::size_t>(parameters.size(), train::kMaxAdamTensors));
    train::Adam call{options};
    std::ranges::copy(group, call.parameters);
    run_forward(context, call);
    parameters = parameters.subspan(group.size());
  }
}

}  // namespace backlit
