// The host's half of the optimizers: each step's coefficients. The device applies them.
#pragma once

#include <cstdint>

#include "kernels/operations.h"
#include "models/settings/settings.h"

namespace mnisttrain {

// Steps count from 0. A warm-up rises to the full rate at its last step, and a decay starts from
// the full rate and would reach 0 one step after the end.
double learning_rate(const Settings& settings, std::int64_t step, std::int64_t total_steps);

Update update_for(const Settings& settings, std::int64_t step, std::int64_t total_steps);

}  // namespace mnisttrain
