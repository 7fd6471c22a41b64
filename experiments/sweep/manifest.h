// sweep.json, which says what sweep a folder holds.
#pragma once

#include "experiments/sweep/sweep_plan.h"
#include "experiments/sweep/timed_run.h"

namespace mnisttrain {

// Writes it, or refuses if the folder has another. More repeats, other backends, or the same data
// from another place, still continue a sweep.
void claim_folder(const Path& folder, const SweepPlan& plan, const std::vector<LoadedData>& data);

}  // namespace mnisttrain
