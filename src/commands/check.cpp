#include "experiments/shapes.h"
#include "kernels/check/examine.h"
#include "kernels/own/own.h"
#include "src/command.h"
#include "src/commands/check_printer.h"
#include "support/program.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

// A GPU has no guard pages, but NVIDIA's tool can name the access and its line. It runs this
// program again, on the smallest failure, which it cannot do where that is Python.
std::string sanitizer_finding(const Json& event, const SettingTexts& flags,
                              const Registry& registry) {
  constexpr const char* kInside = "MNISTTRAIN_IN_SANITIZER";
  const auto tool = find_program("compute-sanitizer",
                                 environment("CUDA_HOME").value_or("/usr/local/cuda") + "/bin");
  const Json& s = event["smallest_failure"];
  if (!tool || s.is_null() || environment(kInside) || registry.python_file) return "";
  std::vector<std::string> command{
      *tool,
      "--print-limit=1",
      "--padding=256",
      "--show-backtrace=no",
      "--report-api-errors=no",
      std::filesystem::canonical("/proc/self/exe"),
      "check",
      "--gemm",
      event["gemm"],
      "--shapes",
      fmt::format("{}x{}x{}", s["m"].get<int>(), s["n"].get<int>(), s["k"].get<int>())};
  for (const auto& [name, value] : flags) command.push_back(fmt::format("--{}={}", name, value));
  ::setenv(kInside, "1", 1);
  const std::string output = run_program(command, ".", 30).output;
  ::unsetenv(kInside);
  const std::size_t start = output.find("Invalid __");
  if (start == std::string::npos) return "";
  std::vector<std::string> lines = split(replace_all(output.substr(start), "=========", ""), '\n');
  lines.resize(std::min<std::size_t>(lines.size(), 3));
  return "\ncompute-sanitizer found: " + join(lines, " ");
}

Status check(Invocation& invocation) {
  Terminal& terminal = invocation.terminal;
  const std::string list = invocation.take("shapes");
  const std::vector<Shape> shapes = list.empty() ? std::vector<Shape>() : parse_shapes(list);
  const auto [names, settings] = invocation.choose_backends();

  Status status = Status::kDone;
  for (const std::string& name : names) {
    Json event;
    try {
      event = examine(invocation.registry, name, settings.backend_options(), shapes,
                      settings.timeout.value_or(0), terminal.listener());
    } catch (const Error& error) {
      if (error.status() != Status::kUnavailable) throw;
      terminal.error(fmt::format("{} is unavailable: {}", name, error.what()));
      if (status == Status::kDone) status = Status::kUnavailable;
      continue;
    }
    if (!event["passed"]) status = Status::kFailed;
    if (invocation.registry.find(name).device == DeviceKind::kCuda &&
        (event["outcome"] == "crashed" || event["diagnosis"] == "out_of_bounds"))
      event["explanation"] = plain_text(event["explanation"]) +
                             sanitizer_finding(event, invocation.flags, invocation.registry);
    terminal.print(settings.json ? json_line(event) : describe_check(event, terminal));
  }
  return status;
}

}  // namespace

Command check_command() {
  return {.name = "check",
          .summary = "Check backends or your own kernel against float64, and explain a failure",
          .flags = with_backend_flags(
              {{"gemm", "A,B,...", "Backends, files or folders of files [all that are available]"},
               {"shapes", "A,B,...", "Check only these: MxNxK[:op], or a set of bench's"}}),
          .examples =
              "  mnisttrain check --gemm mine.cu\n"
              "  mnisttrain check --gemm mine.c:matmul --pad 32 --shapes 64x32x96\n"
              "  mnisttrain check --gemm blocked,eigen --threads 3",
          .run = check};
}

}  // namespace mnisttrain
