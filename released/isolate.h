#pragma once

#include <functional>

#include "support/json.h"

namespace mnisttrain {

// One piece of work for a Worker (kernels/worker/worker.h). `while_waiting` is called many times a
// second, and may throw to abandon it.
Json isolated(const std::function<Json()>& work, const std::function<void()>& while_waiting);

}  // namespace mnisttrain
