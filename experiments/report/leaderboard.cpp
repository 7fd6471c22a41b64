#include <algorithm>
#include <span>

#include "experiments/report/naming.h"
#include "experiments/report/race.h"
#include "experiments/report/sections.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

std::string text_of(const Json* check, const char* field) {
  return plain_text(check->value(field, Json()));
}

std::vector<std::string> timed_cells(const TrainingResult& r) {
  const auto part = [&](std::optional<double> share) {
    return share ? Timing{.median = r.epoch.median * *share, .estimate = r.epoch.estimate}.text()
                 : "";
  };
  const std::vector<double> curve = r.mean_accuracies();
  const std::string accuracy =
      !curve.empty()    ? accuracy_text(curve.back()) + " after " + counted(curve.size(), "epoch")
      : r.part_accuracy ? accuracy_text(*r.part_accuracy) + " after part of an epoch"
                        : "";
  return {r.epoch.text(), part(r.gemm_share), part(r.adapter_share), accuracy};
}

}  // namespace

void add_leaderboard(Document& document, const MachineResults& machine) {
  if (machine.checks.empty()) return;
  std::map<std::string, const Json*> unlisted;
  for (const Json& check : machine.checks) unlisted[text_of(&check, "kernel")] = &check;
  const std::vector<Race> races = training_races(machine);
  const auto race = std::ranges::max_element(races, {}, [](const Race& r) {
    return std::ranges::count_if(r.entrants, [](const Entrant& e) { return e.variant->own; });
  });

  Table table{{"kernel", "rank", "outcome", "diagnosis", ">epoch", ">in kernel", ">in adapter",
               "accuracy"}};
  const Entrant* leader = nullptr;  // the first of the kernels that share the present rank
  std::size_t leader_row = 0;
  int ranked = 0;
  int rank = 0;
  for (const Entrant& e : race == races.end() ? std::span<const Entrant>() : race->entrants) {
    const std::string& kernel = e.training->kernel;
    std::vector<std::string> row{kernel, "", "passed", ""};
    if (kernel.empty()) {
      row = {e.variant->label, "", e.variant->own ? "not checked" : "for reference", ""};
    } else if (unlisted.erase(kernel) == 0) {
      continue;  // it is listed with a faster run
    } else if (const std::string why = leader != nullptr ? e.time.why_unranked(leader->time) : "";
               why.empty()) {
      leader = &e, leader_row = table.rows.size(), rank = ++ranked;
      row[1] = std::to_string(rank);
    } else {
      ++ranked;
      row[1] = fmt::format("{} ({})", rank, why);
      if (std::string& first = table.rows[leader_row][1]; !first.ends_with(')')) first = row[1];
    }
    std::ranges::move(timed_cells(*e.training), std::back_inserter(row));
    table.rows.push_back(row);
  }
  std::vector<const Json*> others;
  others.reserve(unlisted.size());
  for (const auto& [kernel, check] : unlisted) others.push_back(check);
  const auto failed = [](const Json* check) { return text_of(check, "outcome") != "passed"; };
  std::ranges::stable_sort(others, {}, failed);
  for (const Json* check : others) {
    table.rows.push_back({text_of(check, "kernel"), "", text_of(check, "outcome"),
                          text_of(check, "diagnosis"), "", "", "", ""});
  }
  table.drop_empty_columns();

  document.blocks.emplace_back(Heading{3, "Leaderboard"});
  if (ranked > 0) {
    document.add_sentences(
        {"Kernels that passed the check are ranked by an epoch of " + race->label + '.',
         "Those that cannot be told apart share a rank. The adapter's time is spent on copying "
         "matrices into the form that a kernel takes."});
  }
  document.blocks.emplace_back(table);
  for (const Json* check : others) {
    if (!failed(check)) continue;
    const std::string convention = text_of(check, "convention");
    document.blocks.insert(
        document.blocks.end(),
        {Heading{4, text_of(check, "kernel") + ": " + text_of(check, "outcome")},
         Paragraph{(convention.empty() ? "" : "It is read as " + convention + ".\n") +
                       text_of(check, "explanation"),
                   true}});
  }
}

}  // namespace mnisttrain
