#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "experiments/report/charts.h"
#include "experiments/report/naming.h"
#include "experiments/report/race.h"
#include "experiments/report/sections.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

using Entrants = std::vector<Entrant>;  // of one workload, fastest first

constexpr std::size_t kMostDetailedWorkloads = 4;

Table training_table(std::span<const Race> races, bool name_workloads) {
  Table table{{"workload", "backend", ">epoch", ">spread", ">time vs fastest", ">in GEMM",
               ">GFLOP/s", ">accuracy", ">after", ">to target"}};
  for (const Race& race : races) {
    const Entrant& fastest = race.entrants[0];
    for (const Entrant& e : race.entrants) {
      const TrainingResult& r = *e.training;
      const std::string mark = r.epoch.estimate ? "~" : "";
      const std::string why = r.epoch.why_unranked(fastest.time);
      const std::vector<double> accuracies = r.mean_accuracies();
      const bool first = &e == &fastest;
      table.rows.push_back({name_workloads && first ? race.label : "", r.variant.label,
                            r.epoch.text(), r.epoch.spread(),
                            race.entrants.size() == 1 ? ""
                            : first                   ? "1×"
                            : why == Timing::kTie
                                ? why
                                : r.epoch.times(fastest.time) + (why.empty() ? "" : "?"),
                            r.gemm_share ? mark + format_percent(*r.gemm_share) : "",
                            r.gemm_gflops() ? mark + format_number(*r.gemm_gflops()) : "",
                            accuracies.empty() ? "" : accuracy_text(accuracies.back()),
                            accuracies.empty() ? "" : counted(accuracies.size(), "epoch"),
                            r.workload.fields["target_accuracy"].is_null() ? ""
                            : r.seconds_to_target ? format_seconds(*r.seconds_to_target)
                                                  : "not always reached"});
    }
  }
  table.drop_empty_columns();
  return table;
}

std::string speed_sentence(const Entrants& ours) {
  const Entrant& fastest = ours.front();
  const Entrant& slowest = ours.back();
  if (std::string rivals = rivals_sentence(ours); !rivals.empty() || ours.size() == 1)
    return rivals;
  return fmt::format("{} is the fastest, at {} an epoch: {} as fast as {}.", fastest.variant->label,
                     fastest.time.text(), slowest.time.times(fastest.time), slowest.variant->label);
}

std::string peer_sentence(const Entrant& fastest, const Entrants& all) {
  const auto peer = std::ranges::find_if(all, [](const Entrant& e) { return e.variant->peer(); });
  if (peer == all.end()) return "";
  const std::string why = peer->time.why_unranked(fastest.time);
  const std::string verdict = why == Timing::kTie ? "ties with"
                              : !why.empty()      ? "is too noisy to rank against"
                              : peer->time.median > fastest.time.median
                                  ? "takes " + peer->time.times(fastest.time) + " as long as"
                                  : "is " + fastest.time.times(peer->time) + " as fast as";
  return fmt::format("The best peer, {}, {} {}.", peer->variant->name(), verdict,
                     fastest.variant->label);
}

std::string target_sentence(const Entrants& ours) {
  const TrainingResult& first = *std::ranges::min_element(ours, {}, [](const Entrant& e) {
                                   return e.training->seconds_to_target.value_or(INFINITY);
                                 })->training;
  const std::string target = plain_text(first.workload.fields["target_accuracy"]);
  if (target.empty()) return "";
  if (!first.seconds_to_target)
    return fmt::format(
        "No backend reached an accuracy of {} in every run, within its epochs and its budget.",
        target);
  return fmt::format("The shortest training to an accuracy of {} took {}, with {}.", target,
                     format_seconds(*first.seconds_to_target), first.variant.label);
}

// Of the fastest backend that has separate GEMMs.
std::string share_sentence(const Entrants& ours) {
  const auto found = std::ranges::find_if(
      ours, [](const Entrant& e) { return e.training->gemm_share.has_value(); });
  if (found == ours.end()) return "";
  const double share = *found->training->gemm_share;
  const std::string start = fmt::format("GEMMs take {} of the epoch with {}", format_percent(share),
                                        found->variant->label);
  if (share > 0.99) return start + ", so a GEMM twice as fast would nearly halve the epoch.";
  return fmt::format("{}, so even a GEMM that took no time would make it at most {}× as fast.",
                     start, format_number(1 / (1 - share)));
}

// Backends round differently, which moves a few borderline examples. They agree if, for each seed,
// they differ by less than the width of the 95% interval that the test set's size allows.
std::string accuracy_sentence(const Entrants& ours) {
  std::map<std::uint64_t, std::vector<std::vector<double>>> by_seed;
  for (const Entrant& e : ours) {
    for (const auto& [seed, curve] : e.training->accuracies) by_seed[seed].push_back(curve);
  }
  std::erase_if(by_seed, [](const auto& seed) { return seed.second.size() < 2; });
  if (by_seed.empty()) return "";
  double gap = 0;
  double noise = 0;
  std::size_t epochs = 0;
  for (const auto& [seed, curves] : by_seed) {
    for (std::size_t epoch = 0;; ++epoch) {
      std::vector<double> reached;
      for (const std::vector<double>& curve : curves) {
        if (epoch < curve.size()) reached.push_back(curve[epoch]);
      }
      if (reached.size() < 2) break;
      const auto [low, high] = std::ranges::minmax(reached);
      const double middle = (low + high) / 2;
      const double width =
          2 * 1.96 * std::sqrt(middle * (1 - middle) / ours[0].training->workload.test_examples);
      if (epochs == 0 || (high - low) * noise >= gap * width)
        gap = high - low, noise = width, epochs = epoch + 1;
    }
  }
  if (gap == 0) return "Accuracies agree: from the same seed they are equal after every epoch.";
  return fmt::format(
      "Accuracies {}: from the same seed they differ by up to {:.2f} points (after {}), and a test "
      "set of this size cannot tell apart less than about {:.2f} points.",
      gap <= noise ? "agree" : "do not agree", 100 * gap, counted(epochs, "epoch"), 100 * noise);
}

void add_race_charts(Document& document, const Race& race) {
  Figure bars = race_chart(race);
  bars.text.clear();  // a terminal has the table
  // The answer may have shown this chart already.
  const auto is_the_same = [&](const auto& block) {
    return std::holds_alternative<Figure>(block) && std::get<Figure>(block).svg == bars.svg;
  };
  if (std::ranges::none_of(std::span(document.blocks).first(document.answer_blocks), is_the_same))
    document.blocks.emplace_back(bars);

  Entrants learners = race.entrants;
  std::erase_if(learners, [](const Entrant& e) { return e.training->accuracies.empty(); });
  if (learners.empty()) return;
  ChartTitle title{"accuracy", "Accuracy against time: " + race.label, race.machine};
  std::vector<Series> series;
  for (const Entrant& e : few_lines(learners, title)) {
    Series curve{e.variant->label, static_cast<int>(series.size())};
    for (const double accuracy : e.training->mean_accuracies())
      curve.points.push_back(
          {e.time.median * static_cast<double>(curve.points.size() + 1), accuracy});
    series.push_back(curve);
  }
  document.blocks.emplace_back(line_chart(title, seconds_axis("training time"),
                                          percent_axis("test accuracy after each epoch"), series));
}

}  // namespace

void add_training(Document& document, const MachineResults& machine) {
  // Of many workloads, only those with more backends than the others get a section of their own.
  std::vector<Race> races = training_races(machine);
  auto others = races.end();
  if (races.size() > kMostDetailedWorkloads) {
    const auto size = [](const Race& race) { return race.entrants.size(); };
    std::ranges::stable_sort(races, std::greater(), size);
    others = std::ranges::find(races, size(races[kMostDetailedWorkloads]), size);
  }
  for (const Race& race : std::span(races.begin(), others)) {
    document.blocks.emplace_back(Heading{3, race.label});
    if (const Entrants ours = race.ours(); !ours.empty()) {
      document.add_sentences({speed_sentence(ours), peer_sentence(ours[0], race.entrants),
                              target_sentence(ours), share_sentence(ours),
                              accuracy_sentence(ours)});
    }
    document.blocks.emplace_back(training_table({&race, 1}, false));
    add_race_charts(document, race);
  }
  if (others == races.end()) return;
  document.blocks.emplace_back(
      Heading{3, others == races.begin() ? "Training" : "Other workloads"});
  document.blocks.emplace_back(training_table({others, races.end()}, true));
}

}  // namespace mnisttrain
