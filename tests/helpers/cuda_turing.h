// Kernels compiled only to a T4's PTX, so that a newer GPU runs the paths that a T4 would.
#pragma once

#include "kernels/cuda/fused/fused.h"
#include "kernels/cuda/tiled/menu.h"

namespace mnisttrain {

tiled::Menu turing_menu();
fused::Kernels turing_fused_kernels();

// Queues a kernel that adds the GPU's own clock, in nanoseconds, times `sign` to the total.
void add_clock(std::int64_t* total, int sign, CUstream_st* stream);

}  // namespace mnisttrain
