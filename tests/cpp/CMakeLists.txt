include(FetchContent)
set(BUILD_GMOCK OFF)
set(INSTALL_GTEST OFF)
# An installed GoogleTest is used if there is one.
FetchContent_Declare(GTest GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG v1.15.2
                     GIT_SHALLOW ON FIND_PACKAGE_ARGS)
FetchContent_MakeAvailable(GTest)
include(GoogleTest)

function(add_test_program name)
  add_executable(${name} ${ARGN})
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PRIVATE backlit_options GTest::gtest_main Threads::Threads)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)
endfunction()

# The pool has a program to itself, so that ThreadSanitizer needs no build of the whole library.
add_test_program(thread_pool_tests thread_pool_test.cpp ${PROJECT_SOURCE_DIR}/src/core/thread_pool.cpp)

file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
list(FILTER tests EXCLUDE REGEX thread_pool_test)
add_test_program(backlit_tests ${tests})
target_link_libraries(backlit_tests PRIVATE backlit)

if(BACKLIT_CUDA STREQUAL "EMULATED")
  add_test_program(emulation_tests ../emulated_cuda/emulation_test.cpp)
  target_include_directories(emulation_tests PRIVATE ../emulated_cuda)
  target_link_libraries(emulation_tests PRIVATE backlit)
endif()

add_executable(fit_triangle ${PROJECT_SOURCE_DIR}/examples/cpp/fit_triangle.cpp)
target_link_libraries(fit_triangle PRIVATE backlit::backlit backlit_options)
add_test(NAME Examples.FitTriangle COMMAND fit_triangle)
