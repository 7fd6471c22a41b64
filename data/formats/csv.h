// A table with an example a row: its pixels, and perhaps a label, an id and other columns.
#pragma once

#include <string>

#include "data/dataset.h"
#include "data/formats/input.h"
#include "support/listener.h"

namespace mnisttrain {

Split read_csv(Input& input, const ReadOptions& options, const Listener& listener);

// On the usual scale. `label_column` is first, last, none, a name in the header, or empty to work
// it out.
inline Split read_csv(Input& input, const std::string& label_column) {
  return read_csv(input, {.label_column = label_column, .scale = PixelScale()}, {});
}

// A table of only the labels, plain or one-hot, for that many images in another file.
Split read_csv_labels(Input& input, int examples, const Listener& listener);

}  // namespace mnisttrain
