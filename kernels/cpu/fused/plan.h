// How many threads share each layer, and whether that beats layered steps. Nothing is timed, so the
// same model and thread count always give the same bits.
#pragma once

#include "kernels/steps.h"

namespace mnisttrain::resident {

// The first layer that is shared out by rows. Only a linear model's is the first of all.
inline int first_by_rows(const StepShape& shape) { return shape.layers.size() > 1 ? 1 : 0; }

// The threads that share the inputs of a layer, from first_by_rows on.
int parts_for(const StepShape& shape, int layer, int threads);

bool layered_is_faster(const StepShape& shape, int threads);

}  // namespace mnisttrain::resident
