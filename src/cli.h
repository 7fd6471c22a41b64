#pragma once

#include <string>
#include <vector>

#include "kernels/registry.h"

namespace mnisttrain {

// The whole program, on the backends of `registry`. Returns the exit status.
int run_command_line(std::vector<std::string> arguments, const Registry& backends);

}  // namespace mnisttrain
