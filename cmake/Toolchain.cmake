# Finds CUDA and ccache, and gathers the compiler options in the target `backlit_options`.

find_program(BACKLIT_CCACHE ccache)
if(BACKLIT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # ccache needs this much leave to cache what uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER
    ${CMAKE_COMMAND} -E env CCACHE_SLOPPINESS=pch_defines,time_macros ${BACKLIT_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${BACKLIT_CCACHE})
endif()

set(BACKLIT_WITH_CUDA ${BACKLIT_CUDA})
if(BACKLIT_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  set(BACKLIT_WITH_CUDA ${CMAKE_CUDA_COMPILER})
endif()

if(BACKLIT_CUDA STREQUAL "EMULATED")
  message(STATUS "backlit: building the CUDA schedules to run on the CPU, for tests only")
  set(architecture_list 75)
elseif(BACKLIT_WITH_CUDA)
  include(${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake)
  message(STATUS "backlit: building for the CPU and for CUDA architectures ${architecture_list}")
else()
  message(STATUS "backlit: building for the CPU only")
endif()

add_library(backlit_options INTERFACE)
# Fused multiply-adds would make coverage and ties differ between processors.
target_compile_options(backlit_options INTERFACE
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang,AppleClang>:-Wall;-Wextra;-Wno-missing-field-initializers>"
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang,AppleClang>:-ffp-contract=off;-fno-math-errno;-fno-trapping-math>"
  # Conditions are joined with `&` and `|` where a branch would keep a loop from being vectorised.
  "$<$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>:-Wno-bitwise-instead-of-logical;-Wno-bitwise-conditional-parentheses>"
  # GCC 12 reports an overlap in every `"text" + std::string`.
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-psabi;-Wno-restrict>"
  # By default GCC gives up vectorising a loop that chooses among more than four values.
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=max-tree-if-conversion-phi-args=64>"
  "$<$<COMPILE_LANG_AND_ID:CXX,MSVC>:/fp:precise;/permissive->"
  # Diagnostic 128 is for the general code that follows a special case's `if constexpr ... return`.
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--diag-suppress=128>")
if(BACKLIT_WERROR)
  target_compile_options(backlit_options INTERFACE
    "$<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang,AppleClang>:-Werror>"
    "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>")
endif()
if(BACKLIT_SANITIZE)
  # Inlined and instrumented, one schedule takes minutes to compile.
  set(without_inlining -O0 -Dalways_inline=unused)
  target_compile_options(backlit_options INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${BACKLIT_SANITIZE};-fno-sanitize-recover=all;-g1;${without_inlining}>")
  target_link_options(backlit_options INTERFACE -fsanitize=${BACKLIT_SANITIZE})
endif()

if(BACKLIT_NATIVE)
  include(CheckCXXSourceRuns)
  check_cxx_source_runs([[int main() {
    return !(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2"));
  }]] BACKLIT_HOST_HAS_AVX2)
  target_compile_definitions(backlit_options INTERFACE $<$<BOOL:${BACKLIT_HOST_HAS_AVX2}>:BACKLIT_ONLY_AVX2>)
endif()
