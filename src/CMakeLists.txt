add_layer(cli background_load.cpp cli.cpp command.cpp interrupt.cpp log.cpp terminal.cpp
          train_output.cpp
          backends.cpp bench.cpp check.cpp data.cpp eval.cpp predict.cpp report.cpp sweep.cpp
          train.cpp weights.cpp)
target_link_libraries(mnisttrain_cli PUBLIC mnisttrain_experiments
                                     PRIVATE $<BUILD_INTERFACE:CLI11::CLI11>)

add_executable(mnisttrain main.cpp)
target_link_libraries(mnisttrain PRIVATE mnisttrain_cli)
set_target_properties(mnisttrain PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS mnisttrain)

add_executable(mnisttrain_onednn EXCLUDE_FROM_ALL ../experiments/peers/onednn.cpp)
target_link_libraries(mnisttrain_onednn PRIVATE mnisttrain_cli)
set_target_properties(mnisttrain_onednn PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
