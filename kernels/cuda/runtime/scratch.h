// GPU memory in which a backend keeps converted operands or partial results.
#pragma once

#include <bit>
#include <vector>

#include "kernels/cuda/runtime/runtime.h"

namespace mnisttrain {

// It grows at the first product that needs more, which in training is during the warm-up. Graphs
// that were recorded earlier still point into the smaller buffers, so those are kept too.
class Scratch {
 public:
  // The most that it holds if no request is larger than this. The buffers' sizes are distinct
  // powers of two, so together they are under twice the largest.
  static double most_bytes(std::size_t request) {
    return 2 * static_cast<double>(std::bit_ceil(request));
  }

  // The memory is the caller's until the next call. This also works while a graph is captured.
  void* reserve(std::size_t bytes);

 private:
  std::vector<DeviceMemory> buffers_;
  std::size_t bytes_ = 0;  // of the last buffer
};

}  // namespace mnisttrain
