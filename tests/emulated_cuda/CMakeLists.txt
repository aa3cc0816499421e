# Has the host compiler build the CUDA schedules against the stand-in runtime in this folder.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "BACKLIT_CUDA=EMULATED needs Linux on x86-64")
endif()

set_source_files_properties(${cuda_sources} TARGET_DIRECTORY backlit PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "-include;cuda_runtime.h;-Wno-unknown-pragmas;-fno-strict-aliasing")
target_sources(backlit PRIVATE block.cpp runtime.cpp)
target_include_directories(backlit PRIVATE .)
target_compile_definitions(backlit_options INTERFACE BACKLIT_EMULATED_CUDA)
if(NOT BACKLIT_SANITIZE)
  target_compile_options(backlit_options INTERFACE -O1 -g1)
endif()
# GCC would call an initialiser that does not exist for `extern __shared__` in a template.
target_compile_options(backlit_options INTERFACE $<$<CXX_COMPILER_ID:GNU>:-fno-extern-tls-init>)
