#pragma once

#include <memory>

#include "kernels/cpu/runtime/threads.h"
#include "kernels/operations.h"

namespace mnisttrain {

std::unique_ptr<Operations> make_cpu_operations(Team& team);

// Their pieces, on the calling thread, for a backend that shares out the work itself.
void gather_rows(const std::uint8_t* pixels, std::ptrdiff_t stride, const int* indices, Matrix x);
void softmax_rows(Matrix z, const float* bias, Targets targets, Tally* tallies, Matrix dz,
                  Range rows);
void sum_columns(Matrix dy, float* sums);
void update_range(ParameterArrays parameters, const Update& update, Range range);

}  // namespace mnisttrain
