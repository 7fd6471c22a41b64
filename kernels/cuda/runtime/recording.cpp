#include "kernels/cuda/runtime/recording.h"

#include "kernels/cuda/runtime/runtime.h"

namespace mnisttrain {
namespace {

cudaStreamCaptureStatus capture_status(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  check(cudaStreamIsCapturing(stream, &status), "ask whether it is recording");
  return status;
}

}  // namespace

bool is_recording(cudaStream_t stream) {
  return capture_status(stream) != cudaStreamCaptureStatusNone;
}

std::size_t recorded_nodes(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  std::size_t count = 0;
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph), "look at a recording");
  if (status == cudaStreamCaptureStatusActive)
    check(cudaGraphGetNodes(graph, nullptr, &count), "look at a recording");
  return count;
}

void forget_last_node(cudaStream_t stream) {
  if (capture_status(stream) != cudaStreamCaptureStatusActive) return;
#if CUDART_VERSION >= 13000
  cudaStreamUpdateCaptureDependencies(stream, nullptr, nullptr, 0,
                                      cudaStreamSetCaptureDependencies);
#else
  cudaStreamUpdateCaptureDependencies(stream, nullptr, 0, cudaStreamSetCaptureDependencies);
#endif
}

}  // namespace mnisttrain
