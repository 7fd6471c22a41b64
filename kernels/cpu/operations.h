#pragma once

#include <memory>

#include "kernels/operations.h"

namespace mnisttrain {

std::unique_ptr<Operations> make_cpu_operations(int threads);

}  // namespace mnisttrain
