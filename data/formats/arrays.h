// The two binary formats, which are both a type, some sizes and then the values: MNIST's own IDX,
// and NumPy's .npy, of which an .npz is a zip.
#pragma once

#include "data/dataset.h"
#include "data/formats/input.h"

namespace mnisttrain {

bool holds_array(Input& input);

// Images or labels, as its shape and type say.
Split read_array(Input& input);

}  // namespace mnisttrain
