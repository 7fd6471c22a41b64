#include "experiments/bench.h"

#include <algorithm>

#include "experiments/bench/workers.h"
#include "experiments/report/report.h"
#include "experiments/report/sections.h"
#include "experiments/shapes.h"
#include "src/command.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

// Adds the reference's name, and the speed relative to it, to the rows of one shape.
void compare(std::vector<Json>& rows, const std::string& reference) {
  for (const MachineResults& machine : pool(rows)) {
    for (const ProductResult& result : machine.products) {
      const ProductResult& base = reference_for(result, machine.products, reference);
      Json& row = *std::ranges::find_if(rows, [&](const Json& r) {
        return r.value("gemm", "") == result.variant.gemm() &&
               r.value("element", "") == result.variant.element();
      });
      row.update(
          {{"reference", base.variant.gemm()}, {"speedup", base.time.median / result.time.median}});
    }
  }
}

Status bench(Invocation& invocation) {
  Terminal& terminal = invocation.terminal;
  const bool shapes_given = invocation.flags.contains("shapes");
  std::vector<Shape> shapes = parse_shapes(invocation.take("shapes", "training"));
  const auto budget = parse_positive<double>(
      "budget", invocation.take("budget", std::to_string(kDefaultBenchBudget)));
  const std::string reference = invocation.take("reference");
  const bool cold = invocation.take("cold") == "true";
  BackendChoice choice = invocation.choose_backends();
  std::erase_if(choice.names, [&](const std::string& name) {
    if (invocation.registry.find(name).layered()) return false;
    terminal.notice(fmt::format("{} has no row: {}", name, kWhyFusedHasNoRow));
    return true;
  });
  if (choice.names.empty()) refuse("there is nothing to time; `mnisttrain sweep` compares epochs");
  if (!reference.empty() && std::ranges::count(choice.names, reference) == 0) {
    refuse("--reference takes one of the backends that are timed ({}), not '{}'",
           join(choice.names), reference);
  }
  std::vector<Settings> backends(choice.names.size(), choice.settings);
  for (std::size_t i = 0; i < backends.size(); ++i) backends[i].gemm = choice.names[i];
  BenchWorkers workers(invocation.registry, backends, budget, cold, terminal.listener());
  const std::vector<Shape> fixed = workers.fixed_shapes();
  const auto is_users = [&](const std::string& name) {
    return invocation.registry.find(name).is_users();
  };
  if (!shapes_given && !fixed.empty() &&
      std::ranges::count_if(choice.names, is_users) == std::ssize(fixed))
    shapes.clear();
  for (const Shape& shape : shapes_given ? std::vector<Shape>() : fixed) {
    if (std::ranges::count(shapes, shape) == 0) shapes.push_back(shape);
  }

  std::vector<Json> all;
  for (const Shape& shape : shapes) {
    std::vector<Json> rows = workers.run(shape);
    compare(rows, reference);
    for (const Json& row : rows) {
      if (choice.settings.json) terminal.event(row);
      all.push_back(row);
    }
  }
  if (!choice.settings.json) terminal.print(make_report(all, reference).text());
  return std::ranges::any_of(all, [](const Json& row) { return row["event"] == "failure"; })
             ? Status::kFailed
             : Status::kDone;
}

}  // namespace

Command bench_command() {
  return {
      .name = "bench",
      .summary = "Time the GEMM alone",
      .flags = with_backend_flags(
          {{"gemm", "A,B,...", "Backends, files or folders of files [all that are available]"},
           {"shapes", "A,B,...", "digits, training, wide, square, or MxNxK[:op] [training]"},
           {"reference", "NAME", "The backend to compare with [each device's vendor library]"},
           {"budget", "SECONDS", "For each backend and shape; a slower product is estimated [1]"},
           {"cold", "", "Time each product with its operands outside the caches"}}),
      .examples =
          "  mnisttrain bench\n"
          "  mnisttrain bench --gemm mine.cu,cublas\n"
          "  mnisttrain bench --gemm cuda_tiled,cublas --shapes wide,square\n"
          "  mnisttrain bench --shapes 784x256x128:TN --reference naive",
      .run = bench};
}

}  // namespace mnisttrain
