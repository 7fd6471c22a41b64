add_layer(models backend_choice.cpp checkpoint.cpp classify.cpp config.cpp engine.cpp events.cpp
          layered_steps.cpp model.cpp network.cpp optimizer.cpp resume.cpp safetensors.cpp
          settings.cpp trainer.cpp weight_images.cpp)
target_link_libraries(mnisttrain_models PUBLIC mnisttrain_data mnisttrain_kernels
                                        PRIVATE $<BUILD_INTERFACE:toml11::toml11>)
