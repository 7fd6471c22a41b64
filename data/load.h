// From what the user asked for to a data set in memory.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/catalog.h"
#include "data/dataset.h"
#include "support/files.h"
#include "support/listener.h"

namespace mnisttrain {

struct DataRequest {
  std::string name;  // with neither this nor a path: MNIST, or else what can be had
  std::string path;
  bool offline = false;
  std::optional<int> limit;  // of training examples

  bool operator==(const DataRequest&) const = default;
};

// Where named data sets are looked for, and downloaded from.
struct DataPlaces {
  std::vector<PublishedSet> sets;
  std::vector<Path> roots;  // in order, before the cache
  Path cache;               // empty if there is none
  bool offline = false;

  // From MNISTTRAIN_DATA, MNISTTRAIN_MIRROR, MNISTTRAIN_OFFLINE and the XDG variables.
  static DataPlaces from_environment();
};

Dataset load_dataset(const DataRequest& request, const Listener& listener,
                     const DataPlaces& places = DataPlaces::from_environment());

}  // namespace mnisttrain
