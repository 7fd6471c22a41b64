#include "src/command.h"
#include "src/starters.h"
#include "support/text.h"

namespace mnisttrain {

Command new_command() {
  return {.name = "new",
          .summary = "Write a short, working matmul to start from",
          .operands = {"FILE", "A name that ends in .c, .cc, .cpp or .cu", 1, 1},
          .examples = "  mnisttrain new mine.cu",
          .run = [](Invocation& invocation) {
            const Path path = invocation.operands[0];
            const bool on_cpu =
                std::ranges::count(split(".c,.cc,.cpp"), path.extension().string()) > 0;
            if (!on_cpu && path.extension() != ".cu")
              refuse("new takes a name that ends in .c, .cc, .cpp or .cu, not '{}'", path.string());
            if (std::error_code ignored; std::filesystem::exists(path, ignored))
              refuse("{} is there already; name another file", path.string());
            require_writable(path);
            write_file(path, on_cpu ? kStarterC : kStarterCuda);
            invocation.terminal.print(
                fmt::format("Wrote {0}. Edit it, and then:\n"
                            "  mnisttrain check --gemm {0}    # is it right?\n"
                            "  mnisttrain bench --gemm {0},{1}    # how fast is it?\n"
                            "  mnisttrain --gemm {0} --epochs 1    # does that matter?",
                            shell_word(path), on_cpu ? "blocked" : "cublas"));
            return Status::kDone;
          }};
}

}  // namespace mnisttrain
