// Gives a kernel that does less than the GEMM interface asks what it lacks: its own element type,
// transposes, dense rows, alpha and beta, padding, and empty products.
#pragma once

#include <array>
#include <cfenv>
#include <functional>
#include <vector>

#include "kernels/check/host_product.h"
#include "kernels/own/convert.h"
#include "kernels/own/scratch.h"

namespace mnisttrain {

// What a kernel does by itself. Without any of these, it makes C = A · B of dense matrices of
// floats that start on a 64-byte boundary.
struct Abilities {
  bool everything = false;  // it meets the whole contract of gemm.h
  bool transposes = false, strides = false, alpha = false, beta = false;
  bool adds = false;          // it may make C += A · B
  bool square = false;        // it needs m = n = k
  int multiple = 1;           // that each size must be of; 0 for a power of two
  bool column_major = false;  // it sees each product as Cᵀ = Bᵀ · Aᵀ
  Element input = Element::kFloat, output = Element::kFloat;
  bool a_transposed = false, b_transposed = false;  // it takes them only in that form
  bool own_copies = false;                          // it needs its matrices at a few addresses
  Shape fixed{};                                    // the only sizes that it takes, if any
  bool objects = false;                             // it takes vectors or classes

  // The product that the kernel is given for this one.
  Shape native(const Shape& shape) const;

  bool converts() const { return input != Element::kFloat || output != Element::kFloat; }
  bool in_16_bits() const { return is_16_bit_float(input) || is_16_bit_float(output); }
};

// What the loader has found out about a user's kernel.
struct KernelTraits {
  bool users = true;
  Abilities can{};
  std::vector<std::string> files{};             // that went into it
  std::string version{};                        // a hash of those and of its flags
  std::vector<std::string> remarks{};           // such as the compiler's warnings
  bool in_doubt = false;                        // no reading of its parameters came near a product
  bool launch_guessed = false;                  // of a bare kernel, whose launch nobody has stated
  std::vector<std::string> other_signatures{};  // that are worth a try if it fails
  bool openmp = false, shares_no_work = false;  // it starts threads; and all do the same
  bool shared_memory = false;                   // of a GPU
};

// A built-in backend is not a user's, and can do everything.
const KernelTraits& traits_of(const Gemm& gemm);

class Adapter final : public Gemm {
 public:
  // The views of these products point to the kernel's own element types.
  using Call = std::function<void(const Product&)>;
  struct Kernel {
    Call call;
    Call before{}, after{};  // they count as the adapter's time
  };

  Adapter(Kernel kernel, KernelTraits traits, Facts facts, const GemmSetup& setup);

  Facts facts() const override { return facts_; }
  Precision precision() const override;
  double scratch_bytes(const Shape& shape) const override;
  Stages stages(const Product& p) override;
  const KernelTraits& traits() const { return traits_; }

 private:
  friend class GuardedCopies;

  void multiply(const Product& p) override;
  void before(const Product& p);
  void kernel(const Product& p);
  void after(const Product& p);

  Product inner(const Product& p);
  void copy_operands(const Product& p, const Product& inner);
  own::Scaling scaling(const Product& p, bool of_a, bool of_b) const;

  Kernel kernel_;
  KernelTraits traits_;
  const Abilities& can_ = traits_.can;
  Facts facts_;
  GemmSetup setup_;
  femode_t float_mode_{};  // the rounding and the traps that the kernel has chosen
  Buffer<float> largest_;  // of A and of B
  std::array<own::KernelScratch, 3> scratch_;
  bool guarded_ = false;
};

// While it lives, the copies that an adapter makes for one product lie amid guards, as the matrices
// of that case do. For any other backend it does nothing.
class GuardedCopies {
 public:
  GuardedCopies(Gemm& gemm, const GemmCase& c);
  GuardedCopies(const GuardedCopies&) = delete;
  GuardedCopies& operator=(const GuardedCopies&) = delete;
  ~GuardedCopies();

  // Whether the call on `p` has changed A, B, or what lies around C.
  Fault inspect(const Product& p) const;

 private:
  Adapter* adapter_;
};

}  // namespace mnisttrain
