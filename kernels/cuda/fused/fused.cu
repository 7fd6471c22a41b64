// cuda_fused: one kernel runs a whole epoch, with the weights in shared memory throughout
// (kernel.cuh). There is no launch between steps, no barrier for all blocks, and no GEMM to swap.
//
// A team is a group of blocks that own the same hidden units, each for a part of the pixels. A
// batch is worked through in chunks of up to 128 images, and a slab is a chunk's run of 16 pixels.
//
// What limits it: latency. A step is a chain of short phases, and two or three times in it the
// blocks wait for each other's numbers to cross the L2 cache.
#include <algorithm>

#include "kernels/cuda/fused/kernel.cuh"
#include "support/arithmetic.h"

namespace mnisttrain {
namespace fused {
namespace {

constexpr int kGatherRows = 8, kGatherThreads = 256;

// Lays the launch's batches out as the blocks will read them. Neighbouring threads take
// neighbouring rows, and the threads of a row share out its slabs.
__global__ void gather_kernel(const Launch launch) {
  const Plan& p = launch.plan;
  const int slot = blockIdx.x * kGatherRows + threadIdx.x % kGatherRows;
  const int chunk = slot / p.rows, row = slot % p.rows;
  const int in_batch = chunk % p.chunks * p.rows + row;
  const int position = chunk / p.chunks * p.batch_size + in_batch;
  const bool real = in_batch < p.batch_size && position < launch.examples;
  const std::ptrdiff_t example = real ? launch.order[position] : 0;
  if (threadIdx.x < kGatherRows)
    launch.labels[slot] = real ? launch.memory.examples.labels[example] : -1;

  const int inputs = p.first.inputs;
  for (int slab = threadIdx.x / kGatherRows; slab < p.slabs; slab += kGatherThreads / kGatherRows) {
    const std::uint8_t* from = launch.memory.examples.pixels + example * inputs + slab * kSlab;
    const int left = inputs - slab * kSlab;
    union {
      uint4 whole;
      std::uint8_t bytes[kSlab];
    } pixels;
    if (left >= kSlab && reinterpret_cast<std::uintptr_t>(from) % kSlab == 0) {
      pixels.whole = *reinterpret_cast<const uint4*>(from);
    } else {
#pragma unroll
      for (int i = 0; i < kSlab; ++i) pixels.bytes[i] = i < left ? from[i] : i == left ? 255 : 0;
    }
    reinterpret_cast<uint4*>(launch.pixels)[(chunk * p.slabs + slab) * p.rows + row] = pixels.whole;
  }
}

// Block i multiplies the pixel i, as a subnormal float16, by a weight that uses all its bits. The
// sum has 16 equal terms, and float32 holds it exactly.
__global__ void try_pixels_kernel(int* inexact) {
  constexpr float kWeight = 2047;
  const Tile weights = split(kWeight, kWeight);
  const unsigned pixels = blockIdx.x << 16 | blockIdx.x;
  Sums sums;
  sums.add({weights, weights}, pixels, pixels);
  if (sums[0] * 0x1p24F != 16 * kWeight * blockIdx.x) atomicAdd(inexact, 1);
}

bool multiplies_pixels_exactly(Device& device) {
  const Buffer<int> inexact(device, 1);
  try_pixels_kernel<<<256, 32, 0, device.gemm_setup().stream>>>(inexact.data());
  device.wait();
  return inexact.download()[0] == 0;
}

// How large a plan's buffers in global memory are.
struct Sizes {
  static constexpr int kGatheredBytes = 64 << 20;  // an epoch of MNIST, with room for padding

  Plan plan;
  int step_rows = plan.chunks * plan.rows;
  int step_bytes = step_rows * plan.slabs * kSlab;
  int most_steps = std::clamp(kGatheredBytes / step_bytes, 1, kMaxChunksALaunch / plan.chunks);
  std::size_t logits = plan.rows * plan.bands * kBand;
  std::size_t units = plan.rows * plan.own_groups * kGroup;

  std::size_t pixels() const { return std::size_t{1} * most_steps * step_bytes; }
  std::size_t labels() const { return std::size_t{1} * most_steps * step_rows; }
  std::size_t mail() const { return (1 + plan.logit_parts) * logits + 2 * plan.blocks * units; }
  std::size_t overflow() const { return std::size_t{kArrays} * plan.blocks * plan.floats; }
};

class FusedSteps final : public Steps {
 public:
  FusedSteps(const Plan& plan, const StepMemory& memory, Device& device, void (*kernel)(Launch))
      : plan_(plan), memory_(memory), device_(device), kernel_(kernel) {
    allow_shared_bytes(kernel_, plan.shared_bytes);
  }

  void run(std::span<const int> order, const Update* updates) override {
    const std::size_t most = std::size_t{1} * sizes_.most_steps * plan_.batch_size;
    for (std::size_t first = 0; first < order.size(); first += most, updates += sizes_.most_steps)
      launch(order.subspan(first, std::min(most, order.size() - first)), updates);
  }

 private:
  // A cooperative launch fails unless all blocks are resident at once, so they cannot wait in vain.
  void launch(std::span<const int> order, const Update* updates) {
    const int examples = static_cast<int>(order.size());
    float* const mail = mailboxes_.data();
    Launch launch{.plan = plan_,
                  .memory = memory_,
                  .order = order.data(),
                  .updates = updates,
                  .examples = examples,
                  .steps = ceil_div(examples, plan_.batch_size),
                  .pixels = pixels_.data(),
                  .labels = labels_.data(),
                  .partial_units = mail + (1 + plan_.logit_parts) * sizes_.logits,
                  .partial_logits = mail + sizes_.logits,
                  .logit_gradients = mail,
                  .overflow = overflow_.data()};
    const cudaStream_t stream = device_.gemm_setup().stream;
    mailboxes_.zero();
    gather_kernel<<<launch.steps * sizes_.step_rows / kGatherRows, kGatherThreads, 0, stream>>>(
        launch);
    void* arguments[] = {&launch};
    check(cudaLaunchCooperativeKernel(reinterpret_cast<const void*>(kernel_), plan_.blocks,
                                      kThreads, arguments, plan_.shared_bytes, stream),
          "launch cuda_fused's blocks all at once");
  }

  Plan plan_;
  StepMemory memory_;
  Device& device_;
  void (*kernel_)(Launch);
  Sizes sizes_{plan_};
  Buffer<std::uint8_t> pixels_{device_, sizes_.pixels()};
  Buffer<int> labels_{device_, sizes_.labels()};
  Buffer<float> mailboxes_{device_, sizes_.mail()}, overflow_{device_, sizes_.overflow()};
};

class CudaFused final : public Fused {
 public:
  explicit CudaFused(Device& device) : device_(device) {}

  std::string obstacle(const StepShape& shape) const override { return find_obstacle(shape, gpu_); }

  double bytes(const StepShape& shape, int /*examples*/) const override {
    const Sizes sizes{make_plan(shape, gpu_)};
    return sizes.pixels() + 4.0 * (sizes.labels() + sizes.mail() + sizes.overflow());
  }

  std::unique_ptr<Steps> make(const StepShape& shape, const StepMemory& memory) const override {
    if (!multiplies_pixels_exactly(device_)) {
      refuse_option(
          "cuda_fused needs subnormal float16, which this GPU's tensor cores round\n"
          "Use --gemm cuda_tiled");
    }
    return make_steps(shape, memory, device_, gpu_, compiled_kernels());
  }

  std::string overflow_note() const override {
    return "this backend also takes a weight or activation over 65,504 for infinite";
  }

 private:
  Device& device_;
  Gpu gpu_ = describe_gpu(device_.gemm_setup().gpu);
};

}  // namespace

Kernels compiled_kernels() { return kernels_of<FusedSteps>(); }

Gpu describe_gpu(int index) {
  Gpu gpu{};
  check(cudaDeviceGetAttribute(&gpu.multiprocessors, cudaDevAttrMultiProcessorCount, index),
        "describe the GPU");
  check(cudaDeviceGetAttribute(&gpu.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, index),
        "describe the GPU");
  return gpu;
}

std::unique_ptr<Steps> make_steps(const StepShape& shape, const StepMemory& memory, Device& device,
                                  const Gpu& gpu, const Kernels& kernels) {
  const Plan plan = make_plan(shape, gpu);
  const auto size = std::find(kChunkRows.begin(), kChunkRows.end(), plan.rows) - kChunkRows.begin();
  return std::make_unique<FusedSteps>(plan, memory, device, kernels[size]);
}

}  // namespace fused

std::unique_ptr<Fused> make_cuda_fused(Device& device) {
  return std::make_unique<fused::CudaFused>(device);
}

}  // namespace mnisttrain
