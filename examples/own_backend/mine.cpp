// All of mnisttrain's commands, with one more backend.
#include "src/cli.h"

using namespace mnisttrain;

class Mine final : public Gemm {
  void multiply(const Product& p) override {
    for (int j = 0; j < p.n(); ++j) {
      for (int i = 0; i < p.m(); ++i) {
        float sum = 0;
        for (int k = 0; k < p.k(); ++k) sum += p.a(i, k) * p.b(k, j);
        p.store(i, j, sum);  // applies alpha and beta
      }
    }
  }
};

int main(int argc, char** argv) {
  Registry registry = builtin_backends();
  registry.entries.push_back({"mine", DeviceKind::kCpu,
                              [](const GemmSetup&) { return std::make_unique<Mine>(); },
                              "columns first"});
  return run_command_line({argv + 1, argv + argc}, registry);
}
