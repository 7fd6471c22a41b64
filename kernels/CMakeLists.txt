include(Backends)

add_layer(kernels backends.cpp check.cpp check_fusion.cpp gemm.cpp host_product.cpp registry.cpp
          cpu/ceilings.cpp cpu/device.cpp cpu/operations.cpp cpu/team.cpp)
target_link_libraries(mnisttrain_kernels PUBLIC mnisttrain_support Threads::Threads
                                         PRIVATE hwy::hwy)
target_compile_options(mnisttrain_kernels PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fopenmp-simd>)
target_include_directories(mnisttrain_kernels PRIVATE ${PROJECT_BINARY_DIR})
# Register tiles are arrays of vectors, which the instruction sets of unknown width do not allow.
target_compile_definitions(mnisttrain_kernels PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV|HWY_SSSE3)")
# Highway includes these again for each instruction set, so they cannot share a translation unit.
set_source_files_properties(cpu/blocked/blocked.cpp cpu/ceilings.cpp cpu/operations.cpp
                            cpu/sparse.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Lets loops with sqrt and comparisons vectorise. Neither flag changes a result.
set_source_files_properties(cpu/operations.cpp PROPERTIES
                            COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")

if(MNISTTRAIN_HAS_CUDA)
  target_sources(mnisttrain_kernels PRIVATE cuda/ceilings.cu cuda/device.cpp cuda/operations.cu
                                            cuda/runtime.cpp cuda/tiled/menu.cu
                                            cuda/fused/fused.cu cuda/fused/plan.cpp)
  target_link_libraries(mnisttrain_kernels PUBLIC CUDA::cudart_static)
  # Quotients and roots within two units in the last place take a tenth of the instructions.
  set_source_files_properties(cuda/operations.cu cuda/fused/fused.cu PROPERTIES
                              COMPILE_OPTIONS "--prec-div=false;--prec-sqrt=false;--ftz=true")
  set_source_files_properties(cuda/cublas.cpp PROPERTIES
                              COMPILE_DEFINITIONS CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
else()
  target_sources(mnisttrain_kernels PRIVATE cuda/not_built.cpp)
endif()

add_backend(naive cpu/naive.cpp)
add_backend(dot cpu/dot.cpp)
add_backend(broadcast cpu/broadcast.cpp)
add_backend(blocked_simple cpu/blocked_simple.cpp)
add_backend(blocked cpu/blocked/blocked.cpp cpu/blocked/on_threads.cpp)
add_backend(eigen cpu/eigen/eigen.cpp)
add_backend(blas cpu/blas.cpp)
add_backend(sparse cpu/sparse.cpp)
add_cuda_backend(cuda_naive cuda/naive.cu)
add_cuda_backend(cuda_dot cuda/dot.cu)
add_cuda_backend(cuda_tiled_simple cuda/tiled_simple.cu)
add_cuda_backend(cuda_tiled cuda/tiled/tiled.cu)
add_cuda_backend(cuda_tensor cuda/tensor/tensor.cu)
add_cuda_backend(cublas cuda/cublas.cpp)

write_factories_header(${CMAKE_CURRENT_BINARY_DIR}/factories.h)
add_subdirectory(cpu/eigen)
