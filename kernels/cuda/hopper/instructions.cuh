// The instructions that are new in Hopper, each behind a name.
#pragma once

#include <cstdint>

#include "kernels/cuda/hopper/slab.h"
#include "kernels/cuda/runtime/async_copy.cuh"

namespace mnisttrain::hopper {

// A barrier in shared memory (mbarrier). A round ends when a set number of threads have arrived and
// all bytes that were announced have been copied. Arriving does not wait, and anyone may wait.
class Barrier {
 public:
  __device__ void start(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");  // for the copy engine to see it
  }

  __device__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes)
                 : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  // Returns when that round is over, counting from 0. Round -1 is over from the start.
  __device__ void await(int round) {
    for (int over = 0; !over;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
          : "=r"(over)
          : "r"(address()), "r"(round & 1)
          : "memory");
    }
  }

  __device__ unsigned address() const { return shared_address(&state_); }

 private:
  std::uint64_t state_;
};

// Has the copy engine (TMA) move a slab from global to shared memory, and count it at `done`.
__device__ inline void copy_bulk(Slab& to, const Slab& from, Barrier& done) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(&to)),
      "l"(&from), "n"(sizeof(Slab)), "r"(done.address())
      : "memory");
}

// A warpgroup is four warps that multiply together, and hold 64×128 sums. In its warp w, lane
// 4g + t has cell (16w + g + 8i, 8j + 2t + e) as number 4j + 2i + e.
using Sums = float[64];

// Lines of a slab in shared memory, as they are described to the tensor cores: where they start,
// how far it is to their next piece, and how far to the next eight lines, all counted in pieces.
// The start has room for the low 18 bits of an address.
class Lines {
 public:
  __device__ Lines(const Slab& slab, int first)
      : start_(shared_address(&slab.pieces[0][first]) % (1 << 18) / sizeof(uint4)) {}

  __device__ std::uint64_t from_piece(int piece) const {
    return std::uint64_t{8} << 32 | ((kLines << 16) + start_ + piece * kLines);
  }

 private:
  unsigned start_;
};

#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
#define ALL_SUMS SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)
#define WGMMA(types)                                                                          \
  asm volatile(                                                                               \
      "{ .reg .pred p; setp.ne.b32 p, %66, 0;"                                                \
      "wgmma.mma_async.sync.aligned.m64n128k16.f32." types                                    \
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18," \
      "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35,"  \
      "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52,"  \
      "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, %64, %65, p, 1, 1, 0, 0; }"    \
      : ALL_SUMS                                                                              \
      : "l"(a), "l"(b), "r"(int{add}))

// Products run beside the warpgroup's other instructions, between these two calls.
__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void await_products(Sums& sums) {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : ALL_SUMS::"memory");
}

// Starts to multiply two pieces of 64 lines of A by two pieces of 128 lines of B. The result is
// added to the sums, or replaces them.
template <Precision kPrecision>
__device__ __forceinline__ void start_product(std::uint64_t a, std::uint64_t b, bool add,
                                              Sums& sums) {
  if constexpr (kPrecision == Precision::kBf16) {
    WGMMA("bf16.bf16");
  } else {
    WGMMA("f16.f16");
  }
}

#undef WGMMA
#undef ALL_SUMS
#undef SIXTEEN
#undef FOUR

}  // namespace mnisttrain::hopper
