add_library(mnisttrain_models config.cpp engine.cpp events.cpp model.cpp network.cpp optimizer.cpp
                              settings.cpp trainer.cpp weight_images.cpp)
target_link_libraries(mnisttrain_models PUBLIC mnisttrain_data mnisttrain_kernels
                                        PRIVATE toml11::toml11)
