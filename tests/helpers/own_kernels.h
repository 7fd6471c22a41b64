// Users' kernels as text, and the program run on them.
#pragma once

#include "support/machine.h"
#include "support/text.h"
#include "tests/helpers/program.h"

namespace mnisttrain {

struct OwnKernel {
  std::string file, text;
  std::string expected;  // the reading, or the outcome and the diagnosis
  std::string says{};    // a part of the explanation
};

inline std::string kernel_name(const testing::TestParamInfo<OwnKernel>& info) {
  return replace_all(info.param.file, ".", "_");
}

// A textbook matmul in C around `body`.
inline std::string c_kernel(const std::string& body, const std::string& before = "") {
  return before +
         "\n#define FOR(i, n) for (int i = 0; i < (n); i++)\n"
         "void matmul(const float* A, const float* B, float* C, int M, int N, int K) {\n" +
         body + "\n}\n";
}

inline const std::string kRightLoops =
    "FOR(i, M) { FOR(j, N) C[i*N+j] = 0; FOR(k, K) FOR(j, N) C[i*N+j] += A[i*K+k] * B[k*N+j]; }";

class OwnKernelTest : public testing::Test {
 protected:
  // In `folder`, which also has the cache, and with this machine's compilers and GPU.
  std::string setup() const {
    return fmt::format(
        "cd {0}; export XDG_CACHE_HOME={0}/cache PATH={1}; unset CUDA_VISIBLE_DEVICES",
        folder.path().string(), shell_word(environment("PATH").value_or("")));
  }
  Outcome run_here(const std::vector<std::string>& arguments) const {
    return run(arguments, setup());
  }

  Json check(const std::string& gemm, std::vector<std::string> flags = {}) const {
    flags.insert(flags.begin(), {"check", "--json", "--gemm", gemm});
    const Outcome outcome = run_here(flags);
    const std::vector<Json> events = outcome.events("check");
    if (events.size() != 1) throw std::runtime_error(outcome.err);
    EXPECT_EQ(outcome.status, events[0]["passed"] ? 0 : 1);
    return events[0];
  }

  Outcome train(const std::string& gemm, std::vector<std::string> flags = {}) const {
    flags.insert(flags.begin(), {"--gemm", gemm, "--data", data, "--hidden", "19", "--batch-size",
                                 "32", "--epochs", "2"});
    return run_here(flags);
  }

  void expect_to_train_as_naive_does(const OwnKernel& kernel) const {
    folder.write(kernel.file, kernel.text);
    const Json event = check(kernel.file, {"--shapes", "37x19x53,5x64x3:TN,1x33x17:NT"});
    EXPECT_EQ(event["outcome"], "passed") << plain_text(event["explanation"]);
    EXPECT_THAT(plain_text(event["convention"]), HasSubstr(kernel.expected));
    const Outcome outcome = train(kernel.file, {"--json"});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    const Json epoch = outcome.events("epoch").at(1);
    EXPECT_NEAR(epoch["test_loss"], train("naive", {"--json"}).events("epoch").at(1)["test_loss"],
                1e-4);
    EXPECT_TRUE(epoch["adapter_seconds"].is_number());
    EXPECT_EQ(plain_text(outcome.events("start").at(0)["backend"].value("no_graph", Json())),
              kernel.says);
  }

  void expect_diagnosis(const OwnKernel& kernel, const std::vector<std::string>& flags = {}) const {
    folder.write(kernel.file, kernel.text);
    const Json event = check(kernel.file, flags);
    const std::string explanation = plain_text(event["explanation"]);
    EXPECT_EQ(plain_text(event["outcome"]) + ' ' + plain_text(event["diagnosis"]), kernel.expected)
        << explanation;
    EXPECT_THAT(explanation, HasSubstr(kernel.says));
  }

  TempFolder folder;
  std::string data = folder.write_dataset("noise", noise_dataset(70, 10, 5, 5, 3));
};

class OwnKernelsTest : public OwnKernelTest, public testing::WithParamInterface<OwnKernel> {};

}  // namespace mnisttrain
