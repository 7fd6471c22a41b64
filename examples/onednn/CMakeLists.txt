# mnisttrain with oneDNN as one more backend. With mnisttrain installed in PREFIX:
#
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
#   build/mnisttrain_onednn bench --gemm blocked,eigen,blas,onednn
cmake_minimum_required(VERSION 3.22)
set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
project(onednn LANGUAGES CXX)

find_package(mnisttrain REQUIRED)
add_executable(mnisttrain_onednn onednn.cpp)
target_link_libraries(mnisttrain_onednn PRIVATE mnisttrain::cli)
