// What cuda_fused's kernel is given, and how to run it on less than the whole GPU.
#pragma once

#include "kernels/cuda/fused/plan.h"

namespace mnisttrain::fused {

// The arguments of one launch. Pointers are to global memory.
struct Launch {
  Plan plan;
  StepMemory memory;
  const int* order;       // [examples]
  const Update* updates;  // [steps]
  int examples, steps;

  // The batches, gathered before the kernel starts. Rows that pad a chunk have the label -1.
  std::uint8_t* pixels;  // [chunks, slabs, rows, kSlab]
  int* labels;           // [chunks, rows]

  // Mailboxes, and how many slots they have.
  float* partial_units;    // [2, teams, own_groups, rows / 8, members, 32]
  float* partial_logits;   // [rows / 2, logit_parts, bands, 8]
  float* logit_gradients;  // [rows / 8, bands, 32]

  float* overflow;  // [blocks, kArrays, floats], for the arrays that shared memory has no room for

  // The hidden layers after the first, and the mailboxes between them.
  int inner_layers = 0;
  Plan inner_plans[kMaxHidden - 1]{};
  float* links = nullptr;

  HOST_DEVICE const Plan& plan_of(int layer) const {
    return layer == 0 ? plan : inner_plans[layer - 1];
  }
};

using Kernels = std::array<void (*)(Launch), kChunkRows.size()>;

Kernels compiled_kernels();
Gpu describe_gpu(int index);

std::unique_ptr<Steps> make_steps(const StepShape& shape, const StepMemory& memory, Device& device,
                                  const Gpu& gpu, const Kernels& kernels);

// The GPU memory that those steps allocate.
double steps_bytes(const StepShape& shape, const Gpu& gpu);

// Whether the tensor cores keep subnormal float16, as the kernel needs them to.
bool multiplies_pixels_exactly(Device& device);

}  // namespace mnisttrain::fused
