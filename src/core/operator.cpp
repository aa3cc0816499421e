#include "core/operator.h"

namespace backlit {

void Operator::run(const Context& context, Pass pass, void* call, const Allocate& allocate) const {
  Checks check(table, pass, call, context);
  if (validate_ != nullptr) validate_(call, check);
  if (allocate) allocate(check);
  check.check_results();
  passes_[static_cast<int>(pass)](call, context, check);
}

std::vector<const Operator& (*)()>& registered_operators() {
  static std::vector<const Operator& (*)()> operators;
  return operators;
}

}  // namespace backlit
