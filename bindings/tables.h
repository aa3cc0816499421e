// What Python learns from the operators' tables. It names dtypes as `name_of` does.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

namespace backlit::bindings {

/// For each operator, the fields of an `Operator` of backlit/_operators.
nanobind::list describe_operators();

/// Raises what a forward call would. `inputs` holds a shape and a dtype for each name.
void check(std::string_view name, const nanobind::dict& inputs, const nanobind::dict& options,
           const nanobind::tuple& outputs);

/// The shape and the dtype of each of the `outputs`. Sizes, and options that bind them, may be a
/// compiler's symbols. They are never compared, which would tie its graph to their values.
nanobind::dict output_specs(std::string_view name, const nanobind::dict& inputs,
                            const nanobind::dict& options, const nanobind::tuple& outputs);

}  // namespace backlit::bindings
