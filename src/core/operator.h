// An operator is one struct, whose members are all the arguments of a call and of its adjoint:
//
//     struct Blur {
//       static constexpr auto kName = "blur";
//       Array image, grad_blurred;
//       MutableArray blurred, grad_image;
//
//       void declare(Table& t) const;                                      // see core/table.h
//       void validate(const Checks& check) const;                          // optional
//       void forward(const Context& context, const Checks& check) const;
//       void backward(const Context& context, const Checks& check) const;  // optional
//       void tangent(const Context& context, const Checks& check) const;   // optional
//     };
//     const Registration<Blur> kRegistration;
//
// `validate` refuses what a table cannot describe, before any output is allocated. The passes touch
// data only inside `on_backend`, so that a dry run can go through them. `tangent` is forward mode.
// It has the adjoint's arguments the other way round: it reads a tangent from the gradient's member
// of every input that is given, and writes those of the outputs.
#pragma once

#include <memory>

#include "core/backend.h"
#include "core/checks.h"

namespace backlit {

/// An operator's struct, with its type erased.
class Operator {
 public:
  /// Gives memory to the outputs that have none, once the inputs have been checked.
  using Allocate = std::function<void(const Checks& check)>;

  template <class Call>
  static const Operator& of() {
    static const Call prototype{};
    static const Operator declared(prototype);
    return declared;
  }

  /// Checks a call and runs it.
  void run(const Context& context, Pass pass, void* call, const Allocate& allocate = {}) const;

  /// A call with no arrays, and the default options.
  [[nodiscard]] std::shared_ptr<void> make_call() const { return make_call_(); }
  [[nodiscard]] bool has(Pass pass) const { return passes_[static_cast<int>(pass)] != nullptr; }

  std::string name;
  Table table;

 private:
  template <class Call>
  explicit Operator(const Call& prototype) : name(Call::kName), table(name, &prototype) {
    prototype.declare(table);
    make_call_ = []() -> std::shared_ptr<void> { return std::make_shared<Call>(); };
    offer<Call, &Call::forward>(Pass::Forward);
    if constexpr (requires { &Call::backward; }) offer<Call, &Call::backward>(Pass::Backward);
    if constexpr (requires { &Call::tangent; }) offer<Call, &Call::tangent>(Pass::Tangent);
    if constexpr (requires { &Call::validate; }) {
      validate_ = [](const void* call, const Checks& check) {
        static_cast<const Call*>(call)->validate(check);
      };
    }
  }

  template <class Call, auto kMethod>
  void offer(Pass pass) {
    passes_[static_cast<int>(pass)] = [](const void* call, const Context& context,
                                         const Checks& check) {
      (static_cast<const Call*>(call)->*kMethod)(context, check);
    };
  }

  std::shared_ptr<void> (*make_call_)() = nullptr;
  void (*validate_)(const void* call, const Checks& check) = nullptr;
  void (*passes_[3])(const void* call, const Context& context, const Checks& check) = {};
};

/// What gives each operator that has a `Registration`. Its table is built on first use.
std::vector<const Operator& (*)()>& registered_operators();

/// Offers operators to the front ends.
template <class... Calls>
struct Registration {
  Registration() { (registered_operators().push_back(Operator::of<Calls>), ...); }
};

// The functions of include/backlit put their arguments into a call, and hand it to one of these.

template <class Call>
void run_forward(const Context& context, Call call) {
  Operator::of<Call>().run(context, Pass::Forward, &call);
}

template <class Call>
void run_backward(const Context& context, Call call) {
  Operator::of<Call>().run(context, Pass::Backward, &call);
}

/// An output, as the adjoint's caller hands it back. The adjoint only reads it.
inline MutableArray as_saved(const Array& output) {
  return {const_cast<void*>(output.data), output.dtype, output.shape};
}

}  // namespace backlit
