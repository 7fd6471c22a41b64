# Installs the headers of released/headers.txt. One that has moved gets a forwarding header at its
# released path, and one that has lost a name gets it back, from the lines below.

set(kernels/steps.h [[#include "released/fusion.h"]])
set(kernels/check/check_fusion.h [[namespace mnisttrain {
CheckResult check_fusion(const Fusion&, Device&, const std::vector<StepCase>& = step_cases());
}]])
set(kernels/cuda/fused/fused.h [[namespace mnisttrain::fused { Gpu current_gpu(); }]])
set(models/network.h [[namespace mnisttrain { using Operation = Call; using Plan = Pass; }]])
set(models/training/trainer.h [[namespace mnisttrain {
inline std::string find_obstacle(const Fusion& fusion, const Settings& s, const Dataset& data) {
  return fusion.obstacle(s.step_shape(data));
}
}]])
set(support/canvas.h [[namespace mnisttrain { using Image = Canvas; }]])

set(destination ${CMAKE_INSTALL_PREFIX}/${include_dir})
function(install_text path text)
  cmake_path(GET path PARENT_PATH folder)
  file(WRITE ${staging}/${path} "${text}")
  file(INSTALL ${staging}/${path} DESTINATION ${destination}/${folder})
endfunction()

file(STRINGS ${source_dir}/released/headers.txt rows REGEX "^[a-z]")
foreach(row IN LISTS rows)
  separate_arguments(row)
  list(GET row 0 released)
  list(GET row -1 present)
  file(READ ${source_dir}/${present} text)
  install_text(${present} "${text}${${present}}\n")
  if(NOT released STREQUAL present)
    install_text(${released} "#include \"${present}\"\n")
  endif()
endforeach()
