# The package that `find_package(backlit)` finds.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/backlit)
set(with_cuda_runtime OFF)
if(BACKLIT_WITH_CUDA)
  # Users link the CUDA runtime without having to enable the language.
  set(with_cuda_runtime ON)
  find_package(CUDAToolkit REQUIRED)
  target_link_libraries(backlit PRIVATE CUDA::cudart_static)
endif()

configure_file(cmake/backlitConfig.cmake.in backlitConfig.cmake @ONLY)
write_basic_package_version_file(backlitConfigVersion.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS backlit EXPORT backlitTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/backlit TYPE INCLUDE)
install(EXPORT backlitTargets NAMESPACE backlit:: DESTINATION ${package_directory})
install(FILES ${PROJECT_BINARY_DIR}/backlitConfig.cmake ${PROJECT_BINARY_DIR}/backlitConfigVersion.cmake
        DESTINATION ${package_directory})
