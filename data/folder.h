// Which files of a folder make a data set.
#pragma once

#include <string>

#include "support/files.h"

namespace mnisttrain {

struct SplitFiles {
  Path images, labels;  // empty if absent
};

struct DatasetFiles {
  SplitFiles train, test;

  bool any() const;
  std::string missing() const;  // the usual names of the absent files; empty if all are there
};

// By their names: train or t10k, images or labels, with a dash or a dot before idx, packed or not.
DatasetFiles find_files(const Path& folder);

}  // namespace mnisttrain
