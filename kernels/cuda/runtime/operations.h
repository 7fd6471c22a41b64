#pragma once

#include <memory>

#include "kernels/operations.h"

namespace mnisttrain {

// Throws Status::kUnavailable if this build has no code for the current GPU.
std::unique_ptr<Operations> make_cuda_operations(CUstream_st* stream);

}  // namespace mnisttrain
