# The part of ../CMakeLists.txt that is about the GPU.
if(MNISTTRAIN_HAS_CUDA)
  target_sources(mnisttrain_kernels PRIVATE cuda/runtime/ceilings.cu cuda/runtime/device.cpp
                                            cuda/runtime/operations.cu cuda/runtime/runtime.cpp
                                            cuda/runtime/recording.cpp cuda/runtime/scratch.cpp)
  target_compile_definitions(mnisttrain_kernels PRIVATE MNISTTRAIN_HAS_CUDA)
  target_link_libraries(mnisttrain_kernels PUBLIC CUDA::cudart_static)
  # Quotients and roots within two units in the last place take a tenth of the instructions.
  set_source_files_properties(cuda/runtime/operations.cu cuda/fused/fused.cu
                              cuda/fused/slabs/steps.cu PROPERTIES
                              COMPILE_OPTIONS "--prec-div=false;--prec-sqrt=false;--ftz=true")
  set_source_files_properties(cuda/vendor/cublas.cpp PROPERTIES
                              COMPILE_DEFINITIONS CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
  # Whatever the other kernels are compiled for, those with wgmma exist only for sm_90a.
  add_library(mnisttrain_hopper OBJECT cuda/hopper/launch.cu cuda/fused/slabs/steps.cu)
  set_target_properties(mnisttrain_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(mnisttrain_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a)
  target_link_libraries(mnisttrain_hopper PRIVATE mnisttrain_support)
else()
  target_sources(mnisttrain_kernels PRIVATE cuda/runtime/not_built.cpp)
endif()

add_cuda_backend(cuda_naive cuda/naive.cu)
add_cuda_backend(cuda_dot cuda/dot.cu)
add_cuda_backend(cuda_tiled_simple cuda/tiled_simple.cu)
add_cuda_backend(cuda_registers cuda/registers.cu)
add_cuda_backend(cuda_tiled cuda/tiled/tiled.cu cuda/tiled/menu.cu)
add_cuda_backend(cuda_tensor_simple cuda/tensor_simple.cu)
add_cuda_backend(cuda_tensor cuda/tensor/tensor.cu)
add_cuda_backend(cuda_hopper cuda/hopper/hopper.cpp $<TARGET_OBJECTS:mnisttrain_hopper>)
add_cuda_backend(cuda_fused FUSED cuda/fused/fused.cu cuda/fused/plan.cpp cuda/fused/strategies.cpp)
add_cuda_backend(cuda_fused_gemm) # in strategies.cpp
add_cuda_backend(cublas cuda/vendor/cublas.cpp cuda/vendor/bfloat16.cu)

# Later versions of CMake would compile these in batches, where their private names would clash.
file(GLOB_RECURSE cuda_sources *.cu)
set_source_files_properties(${cuda_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# These are so small that nvcc spends most of their time on the headers, so they are one batch.
# Their private names must differ.
if(MNISTTRAIN_HAS_CUDA AND CMAKE_UNITY_BUILD)
  set(small cuda/naive.cu cuda/dot.cu cuda/tiled_simple.cu cuda/registers.cu cuda/tensor_simple.cu
            cuda/runtime/ceilings.cu cuda/tiled/menu.cu cuda/vendor/bfloat16.cu)
  set_source_files_properties(${small} PROPERTIES HEADER_FILE_ONLY ON)
  list(TRANSFORM small REPLACE ".+" "#include \"kernels/\\0\"")
  list(JOIN small "\n" includes)
  file(CONFIGURE OUTPUT small_kernels.cu CONTENT "${includes}\n")
  target_sources(mnisttrain_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/small_kernels.cu)
endif()
