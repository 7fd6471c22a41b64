// mnisttrain with oneDNN as one more backend, so that `bench` times it in turns with the others.
#include <fmt/format.h>

#include <cstdint>

#include "kernels/cpu/runtime/threads.h"
#include "src/cli.h"
#include "support/shared_library.h"

namespace mnisttrain {
namespace {

// Like eigen and blas, it gets a block of C from each of our threads. Its own would spin on after
// their turn, and slow the next backend.
class OneDnn final : public Gemm {
 public:
  explicit OneDnn(Team& team) : team_(team) {}

  Facts facts() const override {
    const int* version = library_.get<const int*()>("dnnl_version")();
    return {{"onednn", fmt::format("{}.{}.{}", version[0], version[1], version[2])}};
  }

 private:
  using Size = std::int64_t;
  using Sgemm = int(char, char, Size, Size, Size, float, const float*, Size, const float*, Size,
                    float, float*, Size);

  // bench checks the result, so the status is not needed.
  void multiply(const Product& whole) override {
    multiply_in_blocks(whole, team_, [this](const Product& p) {
      const auto op = [](const Operand& x) { return x.transposed ? 'T' : 'N'; };
      set_threads_(1);
      sgemm_(op(p.a), op(p.b), p.m(), p.n(), p.k(), p.alpha, p.a.data, p.a.stride, p.b.data,
             p.b.stride, p.beta, p.c.data, p.c.stride);
    });
  }

  Team& team_;
  SharedLibrary library_{{"libdnnl.so.3", "libdnnl.so.2"}, "install oneDNN"};
  Sgemm* sgemm_ = library_.get<Sgemm>("dnnl_sgemm");
  void (*set_threads_)(int) = library_.get<void(int)>("omp_set_num_threads");
};

}  // namespace
}  // namespace mnisttrain

int main(int argc, char** argv) {
  using namespace mnisttrain;
  Registry registry = builtin_backends();
  const auto make = [](const GemmSetup& setup) { return std::make_unique<OneDnn>(*setup.team); };
  registry.entries.push_back({"onednn", DeviceKind::kCpu, make, "oneDNN, as a peer"});
  return run_command_line({argv + 1, argv + argc}, registry);
}
