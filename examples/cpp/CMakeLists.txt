cmake_minimum_required(VERSION 3.20)
project(fit_triangle LANGUAGES CXX)

find_package(backlit REQUIRED)

add_executable(fit_triangle fit_triangle.cpp)
target_link_libraries(fit_triangle PRIVATE backlit::backlit)
