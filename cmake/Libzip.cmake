# By name, since Debian's CMake package for libzip fails unless its tools are installed too.
find_library(ZIP_LIBRARY zip REQUIRED)
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
if(NOT TARGET mnisttrain::libzip)
  add_library(mnisttrain::libzip UNKNOWN IMPORTED)
  set_target_properties(mnisttrain::libzip PROPERTIES IMPORTED_LOCATION ${ZIP_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${ZIP_INCLUDE_DIR})
endif()
