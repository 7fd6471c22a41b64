// One run of a sweep: training within a budget, as a row of results.
#pragma once

#include "models/settings/settings.h"
#include "support/json.h"

namespace mnisttrain {

struct LoadedData {
  DataRequest request;
  Dataset data;
  std::string hash, test_hash;
};

// Trains until the epochs are done or the next would not fit the budget. Returns a `run` row, or a
// `backend` row if the model is past a limit of the backend. A failed audit is a KernelError.
Json timed_run(const Settings& settings, const LoadedData& loaded, const Registry& registry,
               double budget, double first_epoch_budget, const Listener& listener);

}  // namespace mnisttrain
