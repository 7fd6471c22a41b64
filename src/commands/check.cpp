#include "kernels/check/check.h"

#include "kernels/check/check_fusion.h"
#include "src/command.h"
#include "src/interrupt.h"
#include "support/json.h"

namespace mnisttrain {
namespace {

std::string describe(const CheckResult& result, const Terminal& terminal) {
  if (result.failed == 0) {
    return fmt::format("{} {} cases, worst norm-wise error {:.1e}",
                       terminal.styled(Style::kGreen, "passed"), result.cases, result.worst_error);
  }
  return fmt::format("{} {} of {} cases, first {}", terminal.styled(Style::kRed, "FAILED"),
                     result.failed, result.cases, result.first_failure);
}

Status check(Invocation& invocation) {
  Terminal& terminal = invocation.terminal;
  const BackendChoice choice = invocation.choose_backends();

  Status status = Status::kDone;
  for (const std::string& name : choice.names) {
    stop_if_interrupted();
    const Backend backend = invocation.registry.open(name, choice.settings.backend_options());
    const CheckResult result = backend.fused() ? check_fusion(*backend.fused(), *backend.device)
                                               : check_gemm(*backend.gemm, *backend.device);
    const char* precision = name_of(backend.gemm->precision());
    if (result.failed > 0) status = Status::kFailed;
    if (choice.settings.json) {
      terminal.print(
          json_line({{"event", "check"},
                     {"gemm", name},
                     {"precision", precision},
                     {"passed", result.failed == 0},
                     {"cases", result.cases},
                     {"failed", result.failed},
                     {"worst_error", result.worst_error},
                     {"first_failure", result.failed == 0 ? Json() : Json(result.first_failure)}}));
    } else {
      terminal.print(fmt::format("{:18} {}  {}", name, precision, describe(result, terminal)));
    }
  }
  return status;
}

}  // namespace

Command check_command() {
  return {.name = "check",
          .summary = "Check each backend against float64",
          .flags = with_backend_flags(
              {{"gemm", "A,B,...", "The backends to check [all that are available]"}}),
          .examples =
              "  mnisttrain check\n"
              "  mnisttrain check --gemm blocked,eigen --threads 3",
          .run = check};
}

}  // namespace mnisttrain
