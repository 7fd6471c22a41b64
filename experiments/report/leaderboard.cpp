#include <algorithm>
#include <limits>

#include "experiments/report/sections.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

// A kernel's check, and its fastest run on the first workload.
// NOLINTNEXTLINE(bugprone-exception-escape): moving Json does not throw
struct Standing {
  Json check, run;

  double seconds() const {
    return run.is_null() ? std::numeric_limits<double>::infinity()
                         : run.at("median_epoch_seconds").get<double>();
  }
  std::string text(const char* field) const { return plain_text(check.value(field, Json())); }

  std::string part(const char* share) const {
    if (run.is_null() || (share != nullptr && !run.value(share, Json()).is_number())) return "";
    return (run.at("estimate") ? "~" : "") +
           format_seconds(seconds() * (share != nullptr ? run[share].get<double>() : 1));
  }

  std::string accuracy() const {
    if (run.is_null() || !run.value("test_accuracy", Json()).is_number()) return "";
    const Json& history = run.at("history");
    return fmt::format("{:.2f}% after {}", 100 * run["test_accuracy"].get<double>(),
                       run.at("estimate") ? format_count(history.at(0).at("examples")) + " examples"
                                          : fmt::format("{} epoch{}", history.size(),
                                                        history.size() == 1 ? "" : "s"));
  }
};

}  // namespace

void add_leaderboard(Document& document, const MachineResults& machine) {
  if (machine.checks.empty()) return;
  std::map<std::string, Standing> by_kernel;
  for (const Json& check : machine.checks)
    by_kernel[plain_text(check.value("kernel", Json()))].check = check;
  for (const Json& run : machine.kernel_runs) {
    const auto standing = by_kernel.find(plain_text(run["kernel"]));
    const auto same = [&](const char* field) {
      return run.value(field, Json()) == machine.kernel_runs[0].value(field, Json());
    };
    if (standing != by_kernel.end() &&
        std::ranges::all_of(std::array{"layers", "batch_size", "data_hash"}, same) &&
        Standing{{}, run}.seconds() < standing->second.seconds())
      standing->second.run = run;
  }
  std::vector<Standing> standings;
  standings.reserve(by_kernel.size());
  for (const auto& [kernel, standing] : by_kernel) standings.push_back(standing);
  std::ranges::stable_sort(standings, {}, [](const Standing& s) {
    return std::pair(s.text("outcome") != "passed", s.seconds());
  });

  Table table{{">rank", "kernel", "outcome", "diagnosis", ">epoch", ">in kernel", ">in adapter",
               "accuracy"}};
  for (const Standing& s : standings) {
    table.rows.push_back({s.run.is_null() ? "" : std::to_string(table.rows.size() + 1),
                          s.text("kernel"), s.text("outcome"), s.text("diagnosis"), s.part(nullptr),
                          s.part("gemm_share"), s.part("adapter_share"), s.accuracy()});
  }
  table.drop_empty_columns();
  document.blocks.insert(document.blocks.end(), {Heading{3, "Leaderboard"}, table});
  for (const Standing& s : standings) {
    if (s.text("outcome") == "passed") continue;
    const std::string reading =
        s.text("convention").empty() ? "" : "It is read as " + s.text("convention") + ".\n";
    document.blocks.insert(document.blocks.end(),
                           {Heading{4, s.text("kernel") + ": " + s.text("outcome")},
                            Paragraph{reading + s.text("explanation"), true}});
  }
}

}  // namespace mnisttrain
