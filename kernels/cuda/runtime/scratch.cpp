#include "kernels/cuda/runtime/scratch.h"

namespace mnisttrain {

void* Scratch::reserve(std::size_t bytes) {
  if (buffers_.empty() || bytes > bytes_) {
    // A capture forbids allocating, in case that was meant to be replayed. Here it is not.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    void* data = nullptr;
    const cudaError_t status = cudaMalloc(&data, std::bit_ceil(bytes));
    cudaThreadExchangeStreamCaptureMode(&mode);
    check(status, "allocate GPU memory for a GEMM's scratch space");
    buffers_.emplace_back(data);
    bytes_ = std::bit_ceil(bytes);
  }
  return buffers_.back().get();
}

}  // namespace mnisttrain
