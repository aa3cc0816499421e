find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE backlit backlit_options)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Keep our copy of the CUDA runtime apart from the framework's.
  target_link_options(_core PRIVATE "LINKER:--exclude-libs,ALL")
endif()
install(TARGETS _core LIBRARY DESTINATION backlit COMPONENT python)
