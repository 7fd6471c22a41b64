#pragma once

#include "src/terminal.h"
#include "support/json.h"

namespace mnisttrain {

// A `check` event as text: the verdict, how the kernel was read, and the lesson if it failed.
std::string describe_check(const Json& event, const Terminal& terminal);

}  // namespace mnisttrain
