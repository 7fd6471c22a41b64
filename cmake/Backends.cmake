# add_backend(NAME [FUSED] SOURCE...) compiles a backend into the kernels library and declares its
# factory, make_NAME, for the registry. add_cuda_backend does the same where there is an nvcc;
# elsewhere the factory is null, which the registry reports as "not built".

function(add_backend name)
  cmake_parse_arguments(is "FUSED;ABSENT" "" "" ${ARGN})
  set(type GemmFactory)
  if(is_FUSED)
    set(type FusedFactory)
  endif()
  set(declaration "inline constexpr ${type}* make_${name} = nullptr")
  if(NOT is_ABSENT)
    set(declaration "${type} make_${name}")
    target_sources(mnisttrain_kernels PRIVATE ${is_UNPARSED_ARGUMENTS})
  endif()
  set_property(GLOBAL APPEND_STRING PROPERTY MNISTTRAIN_FACTORIES "${declaration};\n")
endfunction()

function(add_cuda_backend)
  if(NOT MNISTTRAIN_HAS_CUDA)
    set(absent ABSENT)
  endif()
  add_backend(${ARGN} ${absent})
endfunction()

function(write_factories_header path)
  get_property(factories GLOBAL PROPERTY MNISTTRAIN_FACTORIES)
  file(CONFIGURE OUTPUT ${path} @ONLY CONTENT [[
// Generated from the add_backend lines of kernels/CMakeLists.txt.
#pragma once

#include "kernels/steps.h"

// NOLINTBEGIN(readability-redundant-declaration): a unity build may meet a definition first
namespace mnisttrain {
@factories@}
// NOLINTEND(readability-redundant-declaration)
]])
endfunction()
