# add_backend(NAME SOURCE...) compiles a backend into the kernels library and declares its factory,
# make_NAME, for the registry. add_cuda_backend does the same where there is an nvcc; elsewhere the
# factory is null, which the registry reports as "not built".

function(add_backend name)
  target_sources(mnisttrain_kernels PRIVATE ${ARGN})
  set_property(GLOBAL APPEND_STRING PROPERTY MNISTTRAIN_FACTORIES "GemmFactory make_${name};\n")
endfunction()

function(add_cuda_backend name)
  if(MNISTTRAIN_HAS_CUDA)
    add_backend(${name} ${ARGN})
  else()
    set_property(GLOBAL APPEND_STRING PROPERTY MNISTTRAIN_FACTORIES
                 "inline constexpr GemmFactory* make_${name} = nullptr;\n")
  endif()
endfunction()

function(write_factories_header path)
  get_property(factories GLOBAL PROPERTY MNISTTRAIN_FACTORIES)
  file(CONFIGURE OUTPUT ${path} @ONLY CONTENT [[
// Generated from the add_backend lines of kernels/CMakeLists.txt.
#pragma once

#include "kernels/gemm.h"

namespace mnisttrain {
@factories@}
]])
endfunction()
