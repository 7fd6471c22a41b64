find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
if(NOT MNISTTRAIN_HAS_CUDA)
  list(FILTER sources EXCLUDE REGEX "/cuda_[^/]*$")
endif()
add_executable(mnisttrain_tests ${sources})
target_link_libraries(mnisttrain_tests PRIVATE mnisttrain_cli GTest::gmock GTest::gtest_main hwy::hwy
                                               ZLIB::ZLIB)
target_compile_options(mnisttrain_tests PRIVATE -O1) # the tests' own code is not worth optimising
if(MNISTTRAIN_HAS_CUDA)
  add_library(mnisttrain_turing OBJECT helpers/cuda_turing.cu)
  set_target_properties(mnisttrain_turing PROPERTIES CUDA_ARCHITECTURES 75-virtual)
  target_link_libraries(mnisttrain_turing PRIVATE mnisttrain_kernels)
  target_link_libraries(mnisttrain_tests PRIVATE mnisttrain_turing)
endif()
add_dependencies(mnisttrain_tests mnisttrain)
gtest_discover_tests(mnisttrain_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     PROPERTIES TIMEOUT 600 ENVIRONMENT MNISTTRAIN_OFFLINE=1)
