// The ladder of backends. Each adds one idea to the one before it.
#include "kernels/factories.h"
#include "kernels/registry.h"

namespace mnisttrain {

Registry builtin_backends() {
  using enum DeviceKind;
  return {
      .entries =
          {
              {"naive", kCpu, make_naive, "three loops, one thread"},
              {"blocked", kCpu, make_blocked, "register tiles, SIMD, packing, threads"},
              {"eigen", kCpu, make_eigen, "Eigen, vectorised and threaded"},
              {"cuda_naive", kCuda, make_cuda_naive, "a thread a cell"},
              {"cuda_tiled", kCuda, make_cuda_tiled, "register tiles, async copies, split-K"},
              {"cublas", kCuda, make_cublas, "cuBLAS"},
          },
      .ranking = {"cuda_tiled", "cublas", "blocked"},
  };
}

}  // namespace mnisttrain
