// The kernels that a tiled backend is compiled for, and the GEMM that picks one for each product.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "kernels/cuda/tiled/tiling.h"

namespace mnisttrain::tiled {

struct Kernel {
  void (*function)(Product);
  int shared_bytes;
};

struct Choice {
  Tiling tiling;
  std::array<Kernel, 4> kernels;  // NN, NT, TN, TT
};

struct Menu {
  std::vector<Choice> choices;
  Costs costs;
  Precision precision = Precision::kFp32;
  Facts facts{};
  bool recommended = true;
  std::vector<int> parts{1};  // that k may be cut into, ascending; more need kernel.cuh's kernels
};

inline constexpr std::initializer_list<int> kUsefulParts{1, 2, 3, 4, 5, 6, 8, 12, 16};

Menu cuda_tiled_menu();
Menu cuda_tensor_menu(Precision precision);

// Leaves out the choices that need more shared memory than the GPU has; null if that is all.
std::unique_ptr<Gemm> make_gemm(Menu menu, CUstream_st* stream);

}  // namespace mnisttrain::tiled
