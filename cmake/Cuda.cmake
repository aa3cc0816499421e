# Enables CUDA, checks the toolkit, and chooses the GPUs. `architecture_list` names them.

# The default list depends on nvcc's version, which is known only once the language is enabled.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND "$ENV{CUDAARCHS}" STREQUAL "")
  set(default_architectures ON)
  set(CMAKE_CUDA_ARCHITECTURES 75-real)
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)

if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.0)
  message(FATAL_ERROR
    "backlit needs CUDA 12.0 or later, the first with C++20, but ${CMAKE_CUDA_COMPILER} is "
    "${CMAKE_CUDA_COMPILER_VERSION}. Name a newer nvcc in CUDACXX, or set BACKLIT_CUDA=OFF to build "
    "for the CPU alone (with pip: -C cmake.define.BACKLIT_CUDA=OFF).")
endif()
set(CMAKE_CUDA_STANDARD 20)

if(default_architectures)
  # RTX 20, A100, RTX 30, RTX 40, H100 with PTX for all later GPUs, and RTX 50.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 89-real 90)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 120-real)
  endif()
endif()

# `native`, `all` and `all-major` are spelt out, for the library to tell which GPUs it runs on.
set(architecture_list ${CMAKE_CUDA_ARCHITECTURES})
if(architecture_list MATCHES "^(native|all|all-major)$")
  string(TOUPPER ${architecture_list} keyword)
  string(REPLACE "-" "_" keyword ${keyword})
  set(architecture_list ${CMAKE_CUDA_ARCHITECTURES_${keyword}})
endif()
string(REPLACE ";" "," architecture_list "${architecture_list}")
