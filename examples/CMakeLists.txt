# Builds quickstart.c against an installed gpuann:
#
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples

cmake_minimum_required(VERSION 3.16)
project(gpuann_quickstart C)

find_package(gpuann 1.0 REQUIRED)

add_executable(quickstart quickstart.c)
target_link_libraries(quickstart PRIVATE gpuann::gpuann)
