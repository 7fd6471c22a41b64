// Gives a kernel that does less than the GEMM interface asks what it lacks: transposes, dense rows,
// alpha and beta, padding, and empty products. Its three parts can be timed apart.
#pragma once

#include <array>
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
};

class Adapter final : public Gemm {
 public:
  using Kernel = std::function<void(const Product&)>;

  Adapter(Kernel kernel, const Abilities& abilities, Facts facts, const GemmSetup& setup)
      : kernel_(std::move(kernel)), can_(abilities), facts_(std::move(facts)), setup_(setup) {}

  Facts facts() const override { return facts_; }
  Precision precision() const override { return setup_.options.precision; }
  double scratch_bytes(const Shape& shape) const override;
  const Abilities& abilities() const { return can_; }

  // The product that the kernel is given for this one.
  Shape native(const Shape& shape) const;

  void before(const Product& p);
  void kernel(const Product& p);
  void after(const Product& p);

 private:
  void multiply(const Product& p) override { before(p), kernel(p), after(p); }

  Product inner(const Product& p);
  Matrix scratch(int which, int rows, int cols);
  void blend(const Operand& from, const Matrix& to, float alpha, float beta) const;

  Kernel kernel_;
  Abilities can_;
  Facts facts_;
  GemmSetup setup_;

  // For A, B and C. Only the last of each is in use, but graphs may point into the others.
  std::array<std::vector<Buffer<float>>, 3> scratch_;
};

// What padding costs on these products, as a sentence; empty if the GEMM pads none of them.
std::string padding_note(const Gemm& gemm, const std::vector<Shape>& shapes);

}  // namespace mnisttrain
