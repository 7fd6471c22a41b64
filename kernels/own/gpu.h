// What a user's kernel needs of the CUDA runtime.
#pragma once

#include <functional>

#include "kernels/gemm.h"

namespace mnisttrain::own {

#ifdef MNISTTRAIN_HAS_CUDA
inline constexpr bool kHasCuda = true;
#else
inline constexpr bool kHasCuda = false;
#endif

// to = alpha · from + beta · to, where `from` is zeros past its edges, and beta == 0 reads nothing.
void blend_on_gpu(CUstream_st* stream, const Operand& from, const Matrix& to, float alpha,
                  float beta);

// Runs the launches of `launch`, which knows nothing of `stream`, in their turn on it. A recordable
// one uses only `its_stream`, or if that is null the thread's default stream; any other is waited
// for, whatever streams it uses.
using GpuLaunch = std::function<void(const std::function<void()>& launch)>;
GpuLaunch launcher_on(CUstream_st* stream, bool recordable, CUstream_st* its_stream = nullptr);

}  // namespace mnisttrain::own
