// The ladder of backends. Each adds one idea to the one before it.
#include "kernels/factories.h"
#include "kernels/registry.h"
#include "released/fusion.h"

namespace mnisttrain {

Registry builtin_backends() {
  using enum DeviceKind;
  return {
      .entries =
          {
              {"naive", kCpu, make_naive, "three loops, one thread"},
              {"dot", kCpu, make_dot, "a vectorised dot product a cell"},
              {"broadcast", kCpu, make_broadcast, "scale rows of B into a row of C"},
              {"blocked_simple", kCpu, make_blocked_simple, "textbook cache tiles", {"tile"}},
              {"blocked", kCpu, make_blocked, "register tiles, SIMD, packing, threads"},
              {"eigen", kCpu, make_eigen, "Eigen, vectorised and threaded"},
              {"blas", kCpu, make_blas, "the system's OpenBLAS, BLIS or MKL", {"blas"}},
              {"sparse", kCpu, make_sparse, "blocked that skips zeros"},
              {"cuda_naive", kCuda, make_cuda_naive, "a thread a cell"},
              {"cuda_dot", kCuda, make_cuda_dot, "a warp a cell: multiply, then reduce"},
              {"cuda_tiled_simple",
               kCuda,
               make_cuda_tiled_simple,
               "textbook shared-memory tiles",
               {"tile"}},
              {"cuda_tiled", kCuda, make_cuda_tiled, "register tiles, async copies, split-K"},
              {"cuda_tensor", kCuda, make_cuda_tensor, "tensor cores, edges padded", {"precision"}},
              {"cuda_hopper",
               kCuda,
               make_cuda_hopper,
               "warpgroups, bulk copies, float16 pieces",
               {"precision"}},
              {"cublas", kCuda, make_cublas, "cuBLAS", {"precision"}},
              {"cuda_fused",
               kCuda,
               make_cuda_tiled,
               "the whole epoch in one kernel",
               {},
               &kCudaFusion,
               make_cuda_fused,
               "cuda_tiled"},
          },
      .ranking = {"cuda_hopper", "cuda_tensor", "cuda_tiled", "cublas", "sparse"},
  };
}

}  // namespace mnisttrain
