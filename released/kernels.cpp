// Released functions of kernels/, in terms of the present ones.
#include "kernels/check/check_fusion.h"
#include "kernels/factories.h"
#include "released/broadcast.h"
#include "released/fusion.h"

#ifdef MNISTTRAIN_HAS_CUDA
#include "kernels/cuda/fused/fused.h"
#include "kernels/cuda/runtime/runtime.h"
#endif

namespace mnisttrain {
namespace {

class TwoFunctions final : public Fused {
 public:
  TwoFunctions(const Fusion& fusion, Device& device) : fusion_(fusion), device_(device) {}

  std::string obstacle(const StepShape& shape) const override { return fusion_.obstacle(shape); }
  double bytes(const StepShape& /*shape*/, int /*examples*/) const override { return 0; }
  std::unique_ptr<Steps> make(const StepShape& shape, const StepMemory& memory) const override {
    return fusion_.make(shape, memory, device_);
  }

 private:
  Fusion fusion_;
  Device& device_;
};

}  // namespace

void broadcast_rows(const Product& p) { (*make_broadcast({}))(p); }

std::unique_ptr<Fused> as_fused(const Fusion& fusion, Device& device) {
#ifdef MNISTTRAIN_HAS_CUDA
  if (&fusion == &kCudaFusion) return make_cuda_fused(device);
#endif
  return std::make_unique<TwoFunctions>(fusion, device);
}

CheckResult check_fusion(const Fusion& fusion, Device& device, const std::vector<StepCase>& cases) {
  return check_fusion(*as_fused(fusion, device), device, cases);
}

#ifdef MNISTTRAIN_HAS_CUDA
namespace fused {
Gpu current_gpu() {
  int index = 0;
  check(cudaGetDevice(&index), "find the current GPU");
  return describe_gpu(index);
}
}  // namespace fused

const Fusion kCudaFusion{
    [](const StepShape& shape) { return fused::find_obstacle(shape, fused::current_gpu()); },
    [](const StepShape& shape, const StepMemory& memory, Device& device) {
      return make_cuda_fused(device)->make(shape, memory);
    }};
#else
const Fusion kCudaFusion{};
#endif

}  // namespace mnisttrain
