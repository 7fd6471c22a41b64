add_layer(data arrays.cpp catalog.cpp contact_sheet.cpp csv.cpp csv_rows.cpp dataset.cpp download.cpp
          folder.cpp input.cpp load.cpp picture.cpp pixels.cpp prepare.cpp source.cpp synthetic.cpp)
target_link_libraries(mnisttrain_data PUBLIC mnisttrain_support
                                      PRIVATE CURL::libcurl $<BUILD_INTERFACE:stb::stb> ZLIB::ZLIB)
# So that the synthetic digits, and their hash in a checkpoint, are the same on every processor.
target_compile_options(mnisttrain_data PRIVATE -ffp-contract=off)

if(TARGET mnisttrain::libzip)
  target_sources(mnisttrain_data PRIVATE zip.cpp)
  target_link_libraries(mnisttrain_data PRIVATE mnisttrain::libzip)
else()
  message(STATUS "Building without libzip, so without .zip and .npz input")
  target_sources(mnisttrain_data PRIVATE zip_not_built.cpp)
endif()
