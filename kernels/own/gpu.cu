#include "kernels/cuda/runtime/recording.h"
#include "kernels/cuda/runtime/runtime.h"
#include "kernels/device.h"
#include "kernels/own/gpu.h"
#include "support/arithmetic.h"

namespace mnisttrain::own {
namespace {

constexpr int kSide = 32, kRowsAtOnce = 8;

// A tile passes through shared memory, so that both the reads and the writes run along stored rows.
__global__ void blend_kernel(Operand from, Matrix to, float alpha, float beta) {
  __shared__ float tile[kSide][kSide + 1];
  const int across = ceil_div(to.cols, kSide);
  const int top = blockIdx.x / across * kSide, left = blockIdx.x % across * kSide, x = threadIdx.x;
#pragma unroll
  for (int y = threadIdx.y, n = 0; n < kSide / kRowsAtOnce; ++n, y += kRowsAtOnce) {
    const int i = from.transposed ? x : y, j = from.transposed ? y : x;
    tile[i][j] = top + i < from.rows && left + j < from.cols ? alpha * from(top + i, left + j) : 0;
  }
  __syncthreads();
  for (int y = threadIdx.y; y < kSide && top + y < to.rows && left + x < to.cols;
       y += kRowsAtOnce) {
    float& cell = to(top + y, left + x);
    cell = beta == 0 ? tile[y][x] : tile[y][x] + beta * cell;
  }
}

}  // namespace

void blend_on_gpu(cudaStream_t stream, const Operand& from, const Matrix& to, float alpha,
                  float beta) {
  const int blocks = ceil_div(to.rows, kSide) * ceil_div(to.cols, kSide);
  blend_kernel<<<blocks, dim3(kSide, kRowsAtOnce), 0, stream>>>(from, to, alpha, beta);
}

GpuLaunch launcher_on(cudaStream_t stream, bool recordable, cudaStream_t its_stream) {
  if (its_stream == nullptr) its_stream = cudaStreamPerThread;
  const auto waiting = [stream](const std::function<void()>& launch) {
    if (is_recording(stream)) throw NotRecordable();
    check(cudaStreamSynchronize(stream), "finish its work");
    launch();
    check(cudaDeviceSynchronize(), "finish the kernel");
  };
  if (!recordable) return waiting;
  cudaEvent_t raw = nullptr;
  check(cudaEventCreateWithFlags(&raw, cudaEventDisableTiming), "create an event");
  // A stream that waits for one that is being recorded is recorded with it.
  const auto hand_over = [event = std::shared_ptr<CUevent_st>(raw, cudaEventDestroy)](
                             cudaStream_t from, cudaStream_t to) {
    check(cudaEventRecord(event.get(), from), "mark a stream");
    forget_last_node(to);
    check(cudaStreamWaitEvent(to, event.get()), "join two streams");
  };
  // Until a recording has shown that its work is on that stream, it is waited for like any other.
  const auto on_its_stream = std::make_shared<bool>(false);
  return [=](const std::function<void()>& launch) {
    const bool recording = is_recording(stream);
    if (!recording && !*on_its_stream) return waiting(launch);
    const std::size_t nodes = recording ? recorded_nodes(stream) : 0;
    hand_over(stream, its_stream);
    launch();
    hand_over(its_stream, stream);
    if (!recording) return;
    if (recorded_nodes(stream) == nodes)
      throw NotRecordable{"it queues nothing on the stream that it is given"};
    *on_its_stream = true;
  };
}

}  // namespace mnisttrain::own
