// Gives a kernel that does less than the GEMM interface asks what it lacks: transposes, dense rows,
// alpha and beta, padding, and empty products. Its three parts can be timed apart.
#pragma once

#include <array>
#include <cfenv>
#include <functional>
#include <vector>

#include "kernels/device.h"

namespace mnisttrain {

// What a kernel does by itself. Without any of these, it makes C = A · B of dense matrices that
// start on a 64-byte boundary.
struct Abilities {
  bool everything = false;  // it meets the whole contract of gemm.h
  bool transposes = false, strides = false, alpha = false, beta = false;
  bool adds = false;          // it makes C += A · B
  bool square = false;        // it needs m = n = k
  int multiple = 1;           // that each size must be of; 0 for a power of two
  bool column_major = false;  // it sees each product as Cᵀ = Bᵀ · Aᵀ

  // The product that the kernel is given for this one.
  Shape native(const Shape& shape) const;
};

// What the loader has found out about a user's kernel.
struct KernelTraits {
  bool users = true;
  Abilities can{};
  std::vector<std::string> files{};             // that went into it
  std::string version{};                        // a hash of those and of its flags
  bool in_doubt = false;                        // no reading of its parameters came near a product
  bool openmp = false, shares_no_work = false;  // it starts threads; and all do the same
  bool shared_memory = false;                   // of a GPU
};

// A built-in backend is not a user's, and can do everything.
const KernelTraits& traits_of(const Gemm& gemm);

class Adapter final : public Gemm {
 public:
  using Kernel = std::function<void(const Product&)>;

  Adapter(Kernel kernel, KernelTraits traits, Facts facts, const GemmSetup& setup);

  Facts facts() const override { return facts_; }
  Precision precision() const override { return setup_.options.precision; }
  double scratch_bytes(const Shape& shape) const override;
  Stages stages(const Product& p) override;
  const KernelTraits& traits() const { return traits_; }

 private:
  void multiply(const Product& p) override;
  void before(const Product& p);
  void kernel(const Product& p);
  void after(const Product& p);

  Product inner(const Product& p);
  Matrix scratch(int which, int rows, int cols);
  void blend(const Operand& from, const Matrix& to, float alpha, float beta) const;

  Kernel kernel_;
  KernelTraits traits_;
  const Abilities& can_ = traits_.can;
  femode_t float_mode_{};  // the rounding and the traps that the kernel has chosen
  Facts facts_;
  GemmSetup setup_;

  // For A, B and C. Only the last of each is in use, but graphs may point into the others.
  std::array<std::vector<Buffer<float>>, 3> scratch_;
};

}  // namespace mnisttrain
