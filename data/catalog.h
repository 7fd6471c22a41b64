// The data sets that can be asked for by name and downloaded.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "data/download.h"

namespace mnisttrain {

struct PublishedSet {
  std::string name;   // as in --dataset
  std::string title;  // as in prose
  std::string torchvision_folder;
  Path system_folder;  // where a distribution's package puts it, if one does
  std::vector<std::string> mirrors;
  std::vector<RemoteFile> files;
  std::array<int, 10> first_test_labels;  // all these sets use the same file names and sizes
};

std::vector<PublishedSet> published_sets();

// The set whose test labels start as these do, or null.
const PublishedSet* recognise(const std::vector<int>& test_labels,
                              const std::vector<PublishedSet>& sets);

}  // namespace mnisttrain
