// Which files of a folder, or of a zip archive, make a data set. Only here do names matter: they
// say which split a file belongs to, and which labels go with which images.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/formats/input.h"

namespace mnisttrain {

// A table or an array, and for an array of images its labels.
struct SplitFiles {
  std::optional<Entry> main, labels;
};

struct DatasetFiles {
  SplitFiles train, test;
};

// A file, with its labels if they lie beside it; or the one data set in an archive or a folder, or
// up to three folders below it. Refuses none, several, or one with a file missing.
DatasetFiles find_files(const Path& path);

// The four IDX files with MNIST's own names, if this very folder has them.
std::optional<DatasetFiles> find_mnist_files(const Path& folder);

}  // namespace mnisttrain
