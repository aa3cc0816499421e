#include "backlit/array.h"

namespace backlit {

const char* name_of(Dtype dtype) {
  constexpr std::array kNames{"none",    "bool",     "uint8",   "int32",  "int64",
                              "float16", "bfloat16", "float32", "float64"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

std::size_t size_of(Dtype dtype) {
  constexpr std::array<std::size_t, 9> kSizes{0, 1, 1, 4, 8, 2, 2, 4, 8};
  return kSizes.at(static_cast<std::size_t>(dtype));
}

}  // namespace backlit
