#pragma once

#include <memory>

#include "kernels/cpu/runtime/team.h"
#include "kernels/operations.h"

namespace mnisttrain {

std::unique_ptr<Operations> make_cpu_operations(Team& team);

}  // namespace mnisttrain
