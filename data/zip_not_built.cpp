// Stands in for zip.cpp in a build without libzip.
#include "data/zip.h"
#include "support/error.h"

namespace mnisttrain {

std::vector<Entry> zip_entries(const Path& path) {
  refuse("{} is a zip archive, and this build has no libzip; unzip it first", path.string());
}

}  // namespace mnisttrain
