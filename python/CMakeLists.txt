find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "") # our warnings are not for nanobind's own code
set(CMAKE_UNITY_BUILD OFF)

# Where scripts/wheel asks for Python's stable ABI, one module serves 3.12 and all later versions.
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS core.cpp function.cpp)
target_link_libraries(_core PRIVATE mnisttrain_cli)
target_link_options(_core PRIVATE -Wl,--exclude-libs,ALL) # PyTorch has other versions of the same
target_compile_options(_core PRIVATE -Wall -Wextra $<$<BOOL:${MNISTTRAIN_WERROR}>:-Werror>
                                     -Wno-missing-field-initializers)
if(MNISTTRAIN_HAS_CUDA)
  target_compile_definitions(_core PRIVATE MNISTTRAIN_HAS_CUDA)
endif()

install(TARGETS _core DESTINATION mnisttrain COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY mnisttrain DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)
