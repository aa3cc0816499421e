cmake_minimum_required(VERSION 3.26...4.1)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(backlit VERSION ${version} LANGUAGES CXX)

set(BACKLIT_CUDA AUTO CACHE STRING
    "The CUDA back end: ON, OFF, AUTO to build it if nvcc is found, or EMULATED for tests")
set(BACKLIT_SANITIZE "" CACHE STRING "Sanitizers for the host code, such as address,undefined")
option(BACKLIT_PYTHON "Build the Python module" OFF)
option(BACKLIT_TESTS "Build the C++ tests" OFF)
option(BACKLIT_NATIVE "Leave out the CPU code that this machine would never run" OFF)
option(BACKLIT_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(cmake/Toolchain.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
if(BACKLIT_WITH_CUDA)
  file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS src/*.cu)
endif()

add_library(backlit STATIC ${sources} ${cuda_sources})
add_library(backlit::backlit ALIAS backlit)
set_target_properties(backlit PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
target_compile_features(backlit PUBLIC cxx_std_20)
target_include_directories(backlit PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE src)
target_compile_definitions(backlit_options INTERFACE BACKLIT_WITH_CUDA=$<BOOL:${BACKLIT_WITH_CUDA}>)
set_property(SOURCE src/core/build_info.cpp PROPERTY COMPILE_DEFINITIONS
  BACKLIT_VERSION="${PROJECT_VERSION}"
  BACKLIT_CUDA_VERSION="${CMAKE_CUDA_COMPILER_VERSION}"
  BACKLIT_CUDA_ARCHITECTURES="${architecture_list}")

find_package(Threads REQUIRED)
target_link_libraries(backlit PRIVATE Threads::Threads $<BUILD_INTERFACE:backlit_options>)

if(BACKLIT_CUDA STREQUAL "EMULATED")
  add_subdirectory(tests/emulated_cuda)
else()
  include(cmake/Install.cmake)
  # Reading these is a sixth of a build. clang-tidy cannot read GCC's, so only pip's builds have it.
  if(SKBUILD)
    foreach(header algorithm array atomic cmath functional memory optional span string vector)
      target_precompile_headers(backlit PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
    endforeach()
  endif()
endif()
if(BACKLIT_PYTHON)
  add_subdirectory(bindings)
endif()
if(BACKLIT_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
