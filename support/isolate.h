#pragma once

#include <functional>

#include "support/json.h"

namespace mnisttrain {

// Does `work` in a child process and returns its result, so that a crash or a poisoned CUDA context
// ends only that work; either becomes an Error here. `while_waiting` is called ten times a second,
// and may throw to abandon it.
//
// Neither CUDA nor a device's threads survive a fork, so the calling process must not have used
// them.
Json isolated(const std::function<Json()>& work, const std::function<void()>& while_waiting);

}  // namespace mnisttrain
