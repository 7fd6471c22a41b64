// mnisttrain with oneDNN as one more backend, so that `bench` times it in turns with the others.
//
//   cmake --build --preset release --target mnisttrain_onednn
//   build/release/mnisttrain_onednn bench --gemm blocked,eigen,blas,onednn
#include <cstdint>

#include "src/cli.h"
#include "support/error.h"
#include "support/shared_library.h"

namespace mnisttrain {
namespace {

// It shares the work out by itself, on OpenMP's threads.
class OneDnn final : public Gemm {
 public:
  explicit OneDnn(int threads) { library_.get<void(int)>("omp_set_num_threads")(threads); }

  Facts facts() const override {
    const int* version = library_.get<const int*()>("dnnl_version")();
    return {{"onednn", fmt::format("{}.{}.{}", version[0], version[1], version[2])}};
  }

 private:
  using Size = std::int64_t;
  using Sgemm = int(char, char, Size, Size, Size, float, const float*, Size, const float*, Size,
                    float, float*, Size);

  void multiply(const Product& p) override {
    const auto op = [](const Operand& x) { return x.transposed ? 'T' : 'N'; };
    if (const int status = sgemm_(op(p.a), op(p.b), p.m(), p.n(), p.k(), p.alpha, p.a.data,
                                  p.a.stride, p.b.data, p.b.stride, p.beta, p.c.data, p.c.stride))
      fail(Status::kFailed, "oneDNN could not multiply: status {}", status);
  }

  SharedLibrary library_{{"libdnnl.so.3", "libdnnl.so.2"}, "install oneDNN"};
  Sgemm* sgemm_ = library_.get<Sgemm>("dnnl_sgemm");
};

}  // namespace
}  // namespace mnisttrain

int main(int argc, char** argv) {
  using namespace mnisttrain;
  Registry registry = builtin_backends();
  const auto make = [](const GemmSetup& setup) { return std::make_unique<OneDnn>(setup.threads); };
  registry.entries.push_back({"onednn", DeviceKind::kCpu, make, "oneDNN, as a peer"});
  return run_command_line({argv + 1, argv + argc}, registry);
}
