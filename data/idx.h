// IDX, MNIST's own format: a type, big-endian sizes, then the values.
#pragma once

#include "data/dataset.h"
#include "support/files.h"

namespace mnisttrain {

Split read_idx(const Path& images, const Path& labels);

}  // namespace mnisttrain
