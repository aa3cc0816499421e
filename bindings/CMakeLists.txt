find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
# Operators register themselves, so nothing refers to their object files.
target_link_libraries(_core PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,backlit>" backlit_options)
target_include_directories(_core PRIVATE ../src)

# The JAX front end needs only XLA's FFI headers, which come with jaxlib.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "from importlib.util import find_spec; print(*find_spec('jaxlib').submodule_search_locations)"
  OUTPUT_VARIABLE jaxlib OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(EXISTS "${jaxlib}/include/xla/ffi/api/ffi.h")
  target_include_directories(_core SYSTEM PRIVATE "${jaxlib}/include")
  set_property(SOURCE xla.cpp PROPERTY COMPILE_DEFINITIONS BACKLIT_WITH_XLA)
else()
  message(STATUS "backlit: jaxlib is not installed, so backlit.jax is left out")
endif()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Keep our copy of the CUDA runtime apart from the framework's.
  target_link_options(_core PRIVATE "LINKER:--exclude-libs,ALL")
endif()
install(TARGETS _core LIBRARY DESTINATION backlit COMPONENT python)
