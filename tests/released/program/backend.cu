// A GPU backend outside the tree, which needs the package to export nvcc's flags.
#include "kernels/cuda/launch.cuh"
#include "kernels/gemm.h"
#include "support/arithmetic.h"

using namespace mnisttrain;

__global__ void clear(Product p) {
  if (threadIdx.x < ceil_div(p.n(), 1)) p.store(blockIdx.x, threadIdx.x, 0);
}

void launch_clear(const Product& p, const GemmSetup& setup) {
  Launcher(setup.stream, clear)(clear, {p.m(), p.n()}, p);
}
