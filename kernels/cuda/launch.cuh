// Launching short kernels back to back.
//
// A kernel of a training step runs for about as long as the GPU takes to start the next. From
// Hopper on, that start can overlap the kernel before (programmatic dependent launch): the next
// kernel's blocks are placed early, and wait in `await_previous_kernel` for their inputs.
#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/runtime.h"

namespace mnisttrain {

// Every kernel that a Launcher starts calls this before it touches global memory.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

struct Grid {
  int blocks, threads;
  int shared_bytes = 0;
  bool may_start_early = true;
};

class Launcher {
 public:
  // Throws Status::kUnavailable if this build has no code for the current GPU.
  explicit Launcher(cudaStream_t stream);

  template <class... Parameters, class... Arguments>
  void operator()(void (*kernel)(Parameters...), Grid grid, Arguments... arguments) const {
    cudaLaunchAttribute early{};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config{};
    config.gridDim = grid.blocks;
    config.blockDim = grid.threads;
    config.dynamicSmemBytes = grid.shared_bytes;
    config.stream = stream_;
    config.attrs = &early;
    config.numAttrs = overlaps_ && grid.may_start_early ? 1 : 0;
    check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
  }

 private:
  cudaStream_t stream_;
  bool overlaps_;
};

}  // namespace mnisttrain
