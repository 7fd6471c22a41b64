// Launching short kernels back to back.
//
// A kernel of a training step runs for about as long as the GPU takes to start the next. From
// Hopper on, that start can overlap the kernel before (programmatic dependent launch): the next
// kernel's blocks are placed early, and wait in `await_previous_kernel` for their inputs.
#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/runtime/runtime.h"
#include "support/arithmetic.h"

namespace mnisttrain {

// What the device code is being compiled for, such as 90; 0 in the pass for the host.
#ifdef __CUDA_ARCH__
inline constexpr int kArchitecture = __CUDA_ARCH__ / 10;
#else
inline constexpr int kArchitecture = 0;
#endif

inline constexpr unsigned kWholeWarp = 0xffffffff;

// A kernel must ask before it is given over 48 KiB. This also loads it, so ask only when needed.
template <class... Parameters>
void allow_shared_bytes(void (*kernel)(Parameters...), int bytes) {
  check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                             cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
        "reserve shared memory");
}

// Every kernel that a Launcher starts calls this before it writes global memory, or reads what the
// kernel before it may write.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

struct Grid {
  int blocks, threads;
  int shared_bytes = 0;
  int rows = 1;  // of that many blocks each
};

class Launcher {
 public:
  // For kernels compiled like `sample`, since what counts is the architecture of the loaded code,
  // not the card's own. Graphs can capture overlapping launches from CUDA 12.3 on.
  template <class... Parameters>
  Launcher(cudaStream_t stream, void (*sample)(Parameters...))
      : stream_(stream),
        overlaps_(compiled_architecture(reinterpret_cast<const void*>(sample)) >= 90 &&
                  driver_version() >= 12030) {}

  // Blocks that start early would crowd onto the multiprocessors that are free at that moment. If
  // each of them has this many bytes of shared memory, none can take more than its share.
  int fair_shared_bytes(int blocks) const {
    return overlaps_ ? shared_bytes_ / (ceil_div(blocks, multiprocessors_) + 1) : 0;
  }

  template <class... Parameters, class... Arguments>
  void operator()(void (*kernel)(Parameters...), Grid grid, Arguments... arguments) const {
    cudaLaunchAttribute early{};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(grid.blocks, grid.rows);
    config.blockDim = grid.threads;
    config.dynamicSmemBytes = grid.shared_bytes;
    config.stream = stream_;
    config.attrs = &early;
    config.numAttrs = overlaps_ ? 1 : 0;
    check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
  }

 private:
  cudaStream_t stream_;
  bool overlaps_;
  int multiprocessors_ = device_attribute(cudaDevAttrMultiProcessorCount);
  int shared_bytes_ = device_attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
};

}  // namespace mnisttrain
