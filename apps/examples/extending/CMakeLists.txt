# Builds these examples against an installed Plait. Copy the folder anywhere, and then:
#
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build

cmake_minimum_required(VERSION 3.18)
project(plait_examples CXX)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(Plait 0.1 REQUIRED COMPONENTS extension kit)
find_package(GTest REQUIRED)

foreach(plugin tree_all_reduce half_ring recurrence silu_pass fixed_tiles)
  add_library(${plugin} MODULE ${plugin}.cpp)
  target_link_libraries(${plugin} PRIVATE Plait::extension)
endforeach()

add_executable(host host.cpp)
target_link_libraries(host PRIVATE Plait::plait Plait::extension)

add_executable(fixed_tiles_test fixed_tiles_test.cpp fixed_tiles.cpp)
target_link_libraries(fixed_tiles_test PRIVATE Plait::kit GTest::gmock GTest::gtest_main)
