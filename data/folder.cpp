#include "data/folder.h"

#include <vector>

#include "support/text.h"

namespace mnisttrain {
namespace {

Path find_file(const Path& folder, const std::string& role, const char* format) {
  for (const char* separator : {"-", "."}) {
    for (const char* packing : {"", ".gz"}) {
      Path path = folder / (role + separator + format + packing);
      std::error_code ignored;
      if (std::filesystem::is_regular_file(path, ignored)) return path;
    }
  }
  return {};
}

SplitFiles find_split(const Path& folder, const std::string& split) {
  return {find_file(folder, split + "-images", "idx3-ubyte"),
          find_file(folder, split + "-labels", "idx1-ubyte")};
}

}  // namespace

bool DatasetFiles::any() const {
  return !(train.images.empty() && train.labels.empty() && test.images.empty() &&
           test.labels.empty());
}

std::string DatasetFiles::missing() const {
  std::vector<std::string> names;
  if (train.images.empty()) names.emplace_back("train-images-idx3-ubyte");
  if (train.labels.empty()) names.emplace_back("train-labels-idx1-ubyte");
  if (test.images.empty()) names.emplace_back("t10k-images-idx3-ubyte");
  if (test.labels.empty()) names.emplace_back("t10k-labels-idx1-ubyte");
  return join(names);
}

DatasetFiles find_files(const Path& folder) {
  return {find_split(folder, "train"), find_split(folder, "t10k")};
}

}  // namespace mnisttrain
