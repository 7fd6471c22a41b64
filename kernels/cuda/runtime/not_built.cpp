// Stands in for kernels/cuda in a build without nvcc.
#include "kernels/device.h"
#include "support/error.h"

namespace mnisttrain {

std::unique_ptr<Device> open_cuda_device(const DeviceOptions&) {
  fail(Status::kUnavailable, "not built: this build has no CUDA; install nvcc and build again");
}

}  // namespace mnisttrain
