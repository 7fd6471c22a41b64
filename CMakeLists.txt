cmake_minimum_required(VERSION 3.22...3.25)
project(mnisttrain VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Trains MLPs on MNIST through a GEMM backend of your choice")

set(MNISTTRAIN_CUDA AUTO CACHE STRING "Build the CUDA backends: ON, OFF, or AUTO (if nvcc is found)")
option(MNISTTRAIN_ZIP "Accepted and ignored: libzip is always used" ON)
option(MNISTTRAIN_TESTS "Build the tests" ON)
option(MNISTTRAIN_PYTHON "Build the Python package, which needs nanobind" OFF)
option(MNISTTRAIN_WERROR "Treat warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Toolchain)
# So that the libraries can be part of a shared one, at no cost in speed.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
include(Dependencies)
include(Install)

# One library a folder. Each may use only those above it.
add_subdirectory(support)
add_subdirectory(kernels)
add_subdirectory(data)
add_subdirectory(models)
add_subdirectory(experiments)
add_subdirectory(src)
if(MNISTTRAIN_PYTHON)
  add_subdirectory(python)
endif()

# No time is spent in these layers' own code, and optimising it would double its build time.
foreach(layer models experiments cli)
  target_compile_options(mnisttrain_${layer} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

if(MNISTTRAIN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
