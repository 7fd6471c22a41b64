// Both gradients of a layer whose inputs X came out of a ReLU. Where X is zero it adds nothing to
// dW, and dX is not needed. So the two products skip the same terms, and share their loads of dY.
#pragma once

#include "kernels/gemm.h"

namespace mnisttrain::resident {

// Inputs at a time: enough to use a part of dY often while it is in the L1 cache, and few enough
// that the optimizer finds their weights and gradients in the L2 cache.
inline constexpr int kMostInputs = 32;

struct Gradients {
  Matrix x, w, dy;  // dY's rows are whole cache lines, filled up with zeros
  Matrix dx, dw;    // dX = dY · Wᵀ where X is not zero, and dW = Xᵀ · dY
  Matrix moments;   // W's, which are only fetched, for the optimizer
};

// For at most kMostInputs. `scratch` is the memory of a Workspace.
void find_gradients(const Gradients& g, float* scratch);

}  // namespace mnisttrain::resident
