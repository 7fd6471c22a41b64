# A backend outside mnisttrain's tree. With mnisttrain installed in PREFIX:
#
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
#   build/mine check --gemm mine
cmake_minimum_required(VERSION 3.22)
set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
project(mine LANGUAGES CXX)

find_package(mnisttrain REQUIRED)
add_executable(mine mine.cpp)
target_link_libraries(mine PRIVATE mnisttrain::cli)
