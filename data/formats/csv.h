// A table with an example a row: its pixels, and perhaps a label and a row number.
#pragma once

#include <string>

#include "data/dataset.h"
#include "data/formats/input.h"

namespace mnisttrain {

// `label_column` is first, last, none, a name in the header, or empty to work it out.
Split read_csv(Input& input, const std::string& label_column);

}  // namespace mnisttrain
