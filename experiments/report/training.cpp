#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "experiments/report/charts.h"
#include "experiments/report/sections.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

using Results = std::vector<TrainingResult>;  // of one workload, fastest first

constexpr std::size_t kMostDetailedWorkloads = 4;

std::string ratio(const Timing& slow, const Timing& fast) {
  return fmt::format("{}{}×", slow.estimate || fast.estimate ? "~" : "",
                     format_number(slow.median / fast.median));
}

std::string epochs_text(std::size_t epochs) {
  return fmt::format("{} epoch{}", epochs, epochs == 1 ? "" : "s");
}

void add_rows(Table& table, const Results& results, bool name_workload) {
  const TrainingResult& fastest = results.front();
  for (const TrainingResult& r : results) {
    const std::string mark = r.epoch.estimate ? "~" : "";
    const std::vector<double> accuracies = r.mean_accuracies();
    const bool first = &r == &fastest;
    table.rows.push_back({name_workload && first ? r.workload.label : "",
                          r.variant.label + (r.variant.peer() ? " (peer)" : ""), r.epoch.text(),
                          r.epoch.spread(),
                          results.size() == 1           ? ""
                          : first                       ? "fastest"
                          : r.epoch.ties(fastest.epoch) ? "tie"
                                                        : ratio(r.epoch, fastest.epoch),
                          r.gemm_share ? mark + format_percent(*r.gemm_share) : "",
                          r.gemm_gflops() ? mark + format_number(*r.gemm_gflops()) : "",
                          accuracies.empty() ? "" : fmt::format("{:.2f}%", 100 * accuracies.back()),
                          accuracies.empty() ? "" : epochs_text(accuracies.size()),
                          r.workload.fields["target_accuracy"].is_null() ? ""
                          : r.seconds_to_target ? format_seconds(*r.seconds_to_target)
                                                : "not always reached"});
  }
}

Results only(Results results, bool peers) {
  std::erase_if(results, [&](const TrainingResult& r) { return r.variant.peer() != peers; });
  return results;
}

std::string speed_sentence(const Results& ours) {
  if (ours.size() < 2) return "";
  const TrainingResult& fastest = ours.front();
  const TrainingResult& slowest = ours.back();
  std::vector<std::string> tied;
  for (const TrainingResult& r : ours) {
    if (r.epoch.ties(fastest.epoch)) tied.push_back(r.variant.label);
  }
  const std::string lead =
      tied.size() == 1 ? tied[0] + " is the fastest" : join_in_prose(tied) + " tie for fastest";
  if (slowest.epoch.ties(fastest.epoch))
    return fmt::format("{}, at {} an epoch.", lead, fastest.epoch.text());
  return fmt::format("{}, at {} an epoch: {} as fast as {}.", lead, fastest.epoch.text(),
                     ratio(slowest.epoch, fastest.epoch), slowest.variant.label);
}

std::string peer_sentence(const TrainingResult& fastest, const Results& peers) {
  if (peers.empty()) return "";
  const TrainingResult& peer = peers.front();
  const std::string verdict =
      peer.epoch.ties(fastest.epoch) ? "ties with it"
      : peer.epoch.median > fastest.epoch.median
          ? fmt::format("takes {} as long", ratio(peer.epoch, fastest.epoch))
          : fmt::format("is {} as fast", ratio(fastest.epoch, peer.epoch));
  return fmt::format("The best peer, {}, {}.", peer.variant.label, verdict);
}

std::vector<std::string> arithmetic_sentences(std::span<const Results> workloads) {
  std::map<std::string, std::set<std::string>> users;
  for (const Results& results : workloads) {
    for (const TrainingResult& r : results) users[r.variant.arithmetic].insert(r.variant.name());
  }
  users.erase("");
  std::vector<std::string> sentences;
  sentences.reserve(users.size());
  for (const auto& [how, names] : users) {
    sentences.push_back(fmt::format("{} {} {}.", join_in_prose({names.begin(), names.end()}),
                                    names.size() == 1 ? "multiplies" : "multiply", how));
  }
  return sentences;
}

std::string target_sentence(const Results& ours) {
  const TrainingResult& first = *std::ranges::min_element(
      ours, {}, [](const TrainingResult& r) { return r.seconds_to_target.value_or(INFINITY); });
  const std::string target = plain_text(first.workload.fields["target_accuracy"]);
  if (target.empty()) return "";
  if (!first.seconds_to_target)
    return fmt::format(
        "No backend reached an accuracy of {} in every run, within its epochs and its budget.",
        target);
  return fmt::format("The shortest training to an accuracy of {} is {}'s, at {}.", target,
                     first.variant.label, format_seconds(*first.seconds_to_target));
}

// Of the fastest backend that has separate GEMMs.
std::string share_sentence(const Results& ours) {
  const auto found =
      std::ranges::find_if(ours, [](const auto& r) { return r.gemm_share.has_value(); });
  if (found == ours.end()) return "";
  const TrainingResult& fastest = *found;
  const double share = *fastest.gemm_share;
  const std::string start = fmt::format("GEMMs take {} of the epoch with {}", format_percent(share),
                                        fastest.variant.label);
  if (share > 0.99) return start + ", so a faster GEMM would gain nearly in full.";
  return fmt::format("{}, so even a free GEMM would make it at most {}× as fast.", start,
                     format_number(1 / (1 - share)));
}

// Backends round differently, which moves a few borderline examples. They agree if, for each seed,
// they differ by less than the width of the 95% interval that the test set's size allows.
std::string accuracy_sentence(const Results& ours) {
  std::map<std::uint64_t, std::vector<std::vector<double>>> by_seed;
  for (const TrainingResult& r : ours) {
    for (const auto& [seed, curve] : r.accuracies) by_seed[seed].push_back(curve);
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
          2 * 1.96 * std::sqrt(middle * (1 - middle) / ours[0].workload.test_examples);
      if (epochs == 0 || (high - low) * noise >= gap * width)
        gap = high - low, noise = width, epochs = epoch + 1;
    }
  }
  if (gap == 0) return "Accuracies agree: from the same seed they are equal after every epoch.";
  return fmt::format(
      "Accuracies {}: from the same seed they differ by up to {:.2f} points (after {}), and the "
      "test set's own 95% interval is {:.2f} wide.",
      gap <= noise ? "agree" : "do not agree", 100 * gap, epochs_text(epochs), 100 * noise);
}

void add_charts(Document& document, const Results& results, const std::string& machine) {
  const std::string& workload = results[0].workload.label;
  std::vector<ChartRow> times;
  std::vector<ChartRow> shares;
  std::vector<Series> learning;
  for (const TrainingResult& r : results) {
    const std::string label = r.variant.label + (r.variant.peer() ? " (peer)" : "");
    const int series = r.variant.peer() ? -1 : r.variant.on_gpu() ? 2 : 0;
    times.push_back({label, r.epoch.text(), r.epoch.median, r.epoch.low, r.epoch.high, series,
                     r.epoch.estimate});
    if (r.gemm_share) {
      const std::string note = fmt::format("{0}{1} + {0}{2}", r.epoch.estimate ? "~" : "",
                                           format_seconds(r.epoch.median * *r.gemm_share),
                                           format_seconds(r.epoch.median * (1 - *r.gemm_share)));
      shares.push_back({label, note, *r.gemm_share, 0, 0, series, r.epoch.estimate});
    }
    Series curve{label, r.variant.series};
    for (const double accuracy : r.mean_accuracies())
      curve.points.push_back(
          {r.epoch.median * static_cast<double>(curve.points.size() + 1), accuracy});
    if (!curve.points.empty()) learning.push_back(curve);
  }
  document.blocks.emplace_back(range_chart({"epoch-time", "Epoch time: " + workload, machine},
                                           seconds_axis("median, and 10th to 90th percentile"),
                                           times));
  if (!shares.empty()) {
    document.blocks.emplace_back(
        share_chart({"gemm-share", "GEMMs against everything else: " + workload, machine},
                    "share of the epoch in GEMMs; grey is the rest", shares));
  }
  if (!learning.empty()) {
    document.blocks.emplace_back(
        line_chart({"accuracy", "Accuracy against time: " + workload, machine},
                   seconds_axis("training time"), percent_axis("test accuracy"), learning));
  }
}

}  // namespace

void add_training(Document& document, const MachineResults& machine) {
  std::vector<Results> workloads = group_by(
      machine.training, [](const TrainingResult& r) { return key_without(r.workload.fields); });
  for (Results& results : workloads)
    std::ranges::stable_sort(results, {}, [](const TrainingResult& r) { return r.epoch.median; });
  const auto add_table = [&](std::span<const Results> some) {
    Table table{{"workload", "backend", ">epoch", ">spread", ">time vs fastest", ">in GEMM",
                 ">GFLOP/s", ">accuracy", "after", ">to target"}};
    for (const Results& results : some) add_rows(table, results, some.size() > 1);
    table.drop_empty_columns();
    document.blocks.emplace_back(table);
    if (const auto notes = arithmetic_sentences(some); !notes.empty())
      document.add_sentences(notes);
  };

  // Of many workloads, only those with more backends than the others get a section of their own.
  std::vector<Results> others;
  if (workloads.size() > kMostDetailedWorkloads) {
    std::ranges::stable_sort(workloads, std::greater(), &Results::size);
    const auto first_other =
        std::ranges::find(workloads, workloads[kMostDetailedWorkloads].size(), &Results::size);
    others.assign(first_other, workloads.end());
    workloads.erase(first_other, workloads.end());
  }
  for (const Results& results : workloads) {
    document.blocks.emplace_back(Heading{3, results[0].workload.label});
    add_table({&results, 1});
    if (const Results ours = only(results, false); !ours.empty()) {
      document.add_sentences({speed_sentence(ours), peer_sentence(ours[0], only(results, true)),
                              target_sentence(ours), share_sentence(ours),
                              accuracy_sentence(ours)});
    }
    add_charts(document, results, machine.name);
  }
  if (others.empty()) return;
  document.blocks.emplace_back(Heading{3, workloads.empty() ? "Training" : "Other workloads"});
  add_table(others);
}

}  // namespace mnisttrain
