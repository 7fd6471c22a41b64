// cuda_hopper: the tensor cores through Hopper's own instructions, on 16-bit numbers, which they
// multiply twice as fast as TF32. One kernel converts the operands (pack.cuh), and a second
// multiplies them (kernel.cuh). At --precision fp32 it makes three passes over heads and tails, as
// cuda_tensor does, and at tf32 and bf16 one. A product that is too small to repay the conversion
// goes to the kernels of cuda_tensor or cuda_tiled.
//
// What limits it: the conversion, which reads and writes both operands before the first multiply.
#include <algorithm>

#include "kernels/cuda/hopper/launch.h"
#include "kernels/cuda/runtime/runtime.h"
#include "kernels/cuda/tiled/menu.h"
#include "support/error.h"

namespace mnisttrain {
namespace {

class CudaHopper final : public Gemm {
 public:
  CudaHopper(Precision precision, cudaStream_t stream)
      : small_(tiled::make_gemm(tiled::cuda_tiled_menu(), stream)),
        medium_(tiled::make_gemm(tiled::cuda_tensor_menu(precision), stream)),
        large_(hopper::make_gemm(precision, device_attribute(cudaDevAttrMultiProcessorCount),
                                 stream)) {}

  Facts facts() const override { return medium_->facts(); }
  Precision precision() const override { return large_->precision(); }
  double scratch_bytes(const Shape& shape) const override {
    const double converted = &choose(shape) == large_.get() ? large_->scratch_bytes(shape) : 0;
    return converted + medium_->scratch_bytes(shape) + small_->scratch_bytes(shape);
  }

 private:
  void multiply(const Product& p) override { choose(p.shape())(p); }

  Gemm& choose(const Shape& s) const {
    if (hopper::repays_conversion(s, precision())) return *large_;
    return 1.0 * s.m * s.n * s.k >= 256 * 256 * 256 && s.k >= 256 ? *medium_ : *small_;
  }

  std::unique_ptr<Gemm> small_, medium_, large_;
};

}  // namespace

// The limits are about where the times cross on an H200. The large kernel's tiles must reach enough
// multiprocessors, and most so when it makes three passes.
bool hopper::repays_conversion(const Shape& s, Precision precision) {
  const double elements = 1.0 * s.m * s.n;
  const double enough_elements = precision == Precision::kFp32 ? 512 * 512 : 256 * 256;
  return elements > enough_elements && elements * s.k > 512 * 512 * 512 &&
         std::min({s.m, s.n, s.k}) >= 32;
}

std::unique_ptr<Gemm> make_cuda_hopper(const GemmSetup& setup) {
  if (const int major = device_attribute(cudaDevAttrComputeCapabilityMajor); major != 9) {
    fail(Status::kUnavailable,
         "only sm_90 (H100, H200) has its instructions, and this GPU is sm_{}{}", major,
         device_attribute(cudaDevAttrComputeCapabilityMinor));
  }
  return std::make_unique<CudaHopper>(setup.options.precision, setup.stream);
}

}  // namespace mnisttrain
