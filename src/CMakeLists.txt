file(GLOB commands CONFIGURE_DEPENDS commands/*.cpp)
add_layer(cli cli.cpp command.cpp interrupt.cpp terminal.cpp ${commands})
target_link_libraries(mnisttrain_cli PUBLIC mnisttrain_experiments
                                     PRIVATE $<BUILD_INTERFACE:CLI11::CLI11>)

add_executable(mnisttrain main.cpp)
target_link_libraries(mnisttrain PRIVATE mnisttrain_cli)
set_target_properties(mnisttrain PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS mnisttrain)
