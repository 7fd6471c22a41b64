// The `broadcast` backend as a function.
#pragma once

#include "kernels/gemm.h"

namespace mnisttrain {

void broadcast_rows(const Product& p);

}  // namespace mnisttrain
