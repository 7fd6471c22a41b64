

#include "kernels/cuda/launch.cuh"

namespace mnisttrain {
namespace {

__global__ void probe() {}

}  // namespace

// What counts is the architecture that the loaded code was compiled for, not the card's own. Graphs
// can capture overlapping launches from CUDA 12.3 on.
Launcher::Launcher(cudaStream_t stream)
    : stream_(stream),
      overlaps_(compiled_architecture(reinterpret_cast<const void*>(probe)) >= 90 &&
                driver_version() >= 12030) {}

}  // namespace mnisttrain
