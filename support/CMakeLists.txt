add_library(mnisttrain_support files.cpp image.cpp machine.cpp random.cpp sha256.cpp
            shared_library.cpp table.cpp text.cpp)
target_include_directories(mnisttrain_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(mnisttrain_support PUBLIC fmt::fmt nlohmann_json::nlohmann_json
                                         PRIVATE OpenSSL::Crypto stb::stb ZLIB::ZLIB ${CMAKE_DL_LIBS})
set_source_files_properties(machine.cpp PROPERTIES
                            COMPILE_DEFINITIONS MNISTTRAIN_VERSION="${PROJECT_VERSION}")
