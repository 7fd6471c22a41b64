// What a file or folder holds. The content decides the format.
#pragma once

#include <optional>
#include <string>

#include "data/dataset.h"
#include "data/folder.h"
#include "support/listener.h"

namespace mnisttrain {

struct ReadOptions {
  std::string label_column;       // of tables; empty to work it out
  std::optional<bool> transpose;  // by default, only files named as EMNIST's are

  bool operator==(const ReadOptions&) const = default;
};

// One or both. A single file counts as `train`, whatever it is called.
struct Source {
  std::optional<Split> train, test;

  // The examples to evaluate or classify.
  Split& test_or_only() { return test ? *test : train.value(); }
};

Source read_source(const DatasetFiles& files, const ReadOptions& options, const Listener& listener);

}  // namespace mnisttrain
