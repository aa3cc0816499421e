// The exceptions that backlit throws.
#pragma once

#include <stdexcept>

namespace backlit {

/// A call could not be carried out: the device failed, or the back end was not built.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument is at fault. The message names it, what was expected and what came.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

}  // namespace backlit
