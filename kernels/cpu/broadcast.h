// The loops of `broadcast`, which `blocked_simple` runs a tile at a time.
#pragma once

#include "kernels/gemm.h"

namespace mnisttrain {

void broadcast_rows(const Product& p);

}  // namespace mnisttrain
