// Stands in for this folder in a build without nvcc.
#include "kernels/steps.h"
#include "support/error.h"

namespace mnisttrain {

const Fusion kCudaFusion{};

std::unique_ptr<Device> open_cuda_device(const DeviceOptions&) {
  fail(Status::kUnavailable, "not built: this build has no CUDA; install nvcc and build again");
}

}  // namespace mnisttrain
