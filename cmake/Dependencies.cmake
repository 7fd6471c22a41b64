find_package(CLI11 2.1 REQUIRED)
find_package(CURL REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt 8 REQUIRED)
find_package(hwy 1 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)
include(Libzip)

# For header-only libraries without a usable CMake package: stb has none, and toml11's is broken on
# Ubuntu 22.04.
function(find_headers name header)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${name} REQUIRED)
  add_library(${name}::${name} INTERFACE IMPORTED)
  target_include_directories(${name}::${name} INTERFACE ${${name}_INCLUDE_DIR})
endfunction()

# conda-forge has no stb, so there it comes from Debian's source archive.
find_path(stb_INCLUDE_DIR stb_image_write.h PATH_SUFFIXES stb)
if(NOT stb_INCLUDE_DIR)
  message(STATUS "stb is not installed, so it is downloaded")
  set(version 0.0~git20220908.8b5f1f3+ds)
  set(archive debian/pool/main/libs/libstb/libstb_${version}.orig.tar.xz)
  include(FetchContent)
  FetchContent_Declare(stb URL http://deb.debian.org/${archive} http://archive.debian.org/${archive}
    URL_HASH SHA256=6949c8ff9f86d982cff1b384f1301a731cbaf3b3fa4d1728c7b48a02386d31d8)
  FetchContent_MakeAvailable(stb)
  set(stb_INCLUDE_DIR ${stb_SOURCE_DIR} CACHE PATH "The folder of stb's headers" FORCE)
endif()
find_headers(stb stb_image_write.h)
find_headers(toml11 toml.hpp)
