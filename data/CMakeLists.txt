add_library(mnisttrain_data catalog.cpp download.cpp folder.cpp idx.cpp input.cpp load.cpp
                            synthetic.cpp)
target_link_libraries(mnisttrain_data PUBLIC mnisttrain_support
                                      PRIVATE CURL::libcurl OpenSSL::Crypto ZLIB::ZLIB)
