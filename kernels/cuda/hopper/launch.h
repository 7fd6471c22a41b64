// cuda_hopper's own two kernels, as a GEMM for products of every size.
#pragma once

#include <memory>

#include "kernels/gemm.h"

namespace mnisttrain::hopper {

// It needs a Hopper GPU, and multiplies with at most `blocks` blocks.
std::unique_ptr<Gemm> make_gemm(Precision precision, int blocks, CUstream_st* stream);

// Whether a product is large enough for cuda_hopper to convert its operands.
bool repays_conversion(const Shape& shape, Precision precision);

}  // namespace mnisttrain::hopper
