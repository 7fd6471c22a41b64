// Tests that run once for each of several backends.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "kernels/registry.h"

namespace mnisttrain {

// Skips where the backend cannot run; with MNISTTRAIN_REQUIRE_GPU=1 that is a failure instead.
class BackendTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string reason = builtin_backends().find(GetParam()).why_unavailable();
    if (reason.empty()) return;
    const bool on_gpu = builtin_backends().find(GetParam()).device == DeviceKind::kCuda;
    ASSERT_FALSE(on_gpu && !reason.starts_with("only sm_90") &&
                 environment("MNISTTRAIN_REQUIRE_GPU") == "1")
        << reason;
    GTEST_SKIP() << reason;
  }

  // Three threads, so that work is shared out unevenly.
  static Backend open(const DeviceOptions& options = {.threads = 3}) {
    return builtin_backends().open(GetParam(), {options});
  }
};

inline auto every_gemm_backend() {
  std::vector<std::string> names;
  for (const BackendEntry& entry : builtin_backends().entries) {
    if (entry.layered()) names.push_back(entry.name);
  }
  return testing::ValuesIn(names);
}

inline auto a_backend_of_each_device() { return testing::Values("blocked", "cuda_tiled"); }

inline auto one_of_each_kind() {
  return testing::Values("blocked", "fused", "cuda_tiled", "cuda_fused");
}

inline std::string backend_name(const testing::TestParamInfo<std::string>& info) {
  return info.param;
}

}  // namespace mnisttrain
