#include "experiments/report/race.h"

#include <algorithm>
#include <set>

#include "experiments/report/charts.h"
#include "experiments/report/naming.h"
#include "support/text.h"

namespace mnisttrain {

std::vector<Entrant> Race::ours() const {
  std::vector<const Entrant*> longest;
  for (const auto& same : group_by(pointers_to(entrants), [](const Entrant* e) {
         return key_without(e->variant->fields, {"epochs"});
       })) {
    if (!same[0]->variant->peer())
      longest.push_back(
          std::ranges::max(same, {}, [](const Entrant* e) { return e->time.samples; }));
  }
  std::ranges::sort(longest);  // into the order of the entrants
  std::vector<Entrant> some(longest.size());
  std::ranges::transform(longest, some.begin(), [](const Entrant* e) { return *e; });
  return some;
}

void Race::sort() {
  std::ranges::stable_sort(entrants, {}, [](const Entrant& e) { return e.time.median; });
}

std::vector<Race> training_races(const MachineResults& machine) {
  const auto key = [](const TrainingResult* r) { return json_line(r->workload.fields); };
  std::vector<Race> races;
  for (const auto& same : group_by(pointers_to(machine.training), key)) {
    const Workload& work = same[0]->workload;
    Race& race = races.emplace_back(
        Race{key(same[0]), work.label, machine.name,
             work.architecture.training_flops_per_example() * work.train_examples});
    for (const TrainingResult* r : same) race.entrants.push_back({&r->variant, r->epoch, r});
    race.sort();
  }
  return races;
}

std::vector<Race> product_races(const MachineResults& machine) {
  const auto key = [](const ProductResult* r) { return r->shape.name(); };
  std::vector<Race> races;
  for (const auto& same : group_by(pointers_to(machine.products), key)) {
    Race& race =
        races.emplace_back(Race{key(same[0]), key(same[0]), machine.name, same[0]->shape.flops()});
    for (const ProductResult* r : same) race.entrants.push_back({&r->variant, r->time, nullptr, r});
    race.sort();
  }
  return races;
}

Race thinned(Race race) {
  constexpr std::size_t kMostWithSettings = 24, kMostBars = 36;
  std::vector<Entrant>& entrants = race.entrants;
  if (entrants.size() <= kMostWithSettings) return race;
  std::set<std::string> seen;
  if (std::erase_if(entrants,
                    [&](const Entrant& e) { return !seen.insert(e.variant->name()).second; }) > 0)
    race.omissions += " Each backend is shown at its fastest settings.";
  if (entrants.size() > kMostBars) {
    race.omissions += fmt::format(" Of {}, these are the {} fastest and the slowest.",
                                  counted(entrants.size(), "backend"), kMostBars - 1);
    entrants.erase(entrants.begin() + kMostBars - 1, entrants.end() - 1);
  }
  return race;
}

Figure race_chart(const Race& race) {
  const Race shown = thinned(race);
  ChartTitle title{"epoch-time", "One epoch, a pass over the training set: " + race.label,
                   race.machine + '.' + shown.omissions};
  if (!race.is_training()) title = {"product-time", "One matmul: " + race.label, title.subtitle};
  std::vector<Entrant> entrants = shown.entrants;
  std::ranges::reverse(entrants);

  // A time budget gives slow backends fewer epochs, so only an epoch that all reached is fair.
  std::vector<std::vector<double>> curves;
  std::size_t epochs = 0;
  for (const Entrant& e : entrants) {
    const std::size_t reached =
        curves
            .emplace_back(e.training != nullptr ? e.training->mean_accuracies()
                                                : std::vector<double>())
            .size();
    if (reached > 0 && (epochs == 0 || reached < epochs)) epochs = reached;
  }
  if (epochs > 0)
    title.subtitle += fmt::format(" Test accuracy is after {}.", counted(epochs, "epoch"));
  if (std::ranges::any_of(entrants, [](const Entrant& e) { return e.time.estimate; }))
    title.subtitle += " A ~ marks an estimate.";

  std::vector<Bar> bars;
  for (const Entrant& e : entrants) {
    const std::vector<double>& curve = curves[bars.size()];
    const Bar::Kind kind = e.variant->peer()     ? Bar::kPeer
                           : e.variant->on_gpu() ? Bar::kGpu
                                                 : Bar::kCpu;
    std::optional<double> share;
    if (kind != Bar::kPeer) share = e.training != nullptr ? e.training->gemm_share : 1.0;
    bars.push_back({e.variant->label, e.time.text(),
                    curve.empty() ? "" : accuracy_text(curve[epochs - 1]), e.time.median, share,
                    kind});
  }
  return bar_chart(title, bars);
}

std::string rivals_sentence(const std::vector<Entrant>& entrants) {
  std::vector<std::string> names;
  bool noisy = false;
  for (const Entrant& e : entrants) {
    const std::string why = e.time.why_unranked(entrants[0].time);
    if (!why.empty()) names.push_back(e.variant->label);
    noisy |= why == Timing::kTooNoisy;
  }
  if (names.size() < 2) return "";
  return name_some(names) +
         (noisy ? " are too noisy to rank for first place; longer or more runs on a quiet machine "
                  "may tell them apart."
                : " tie for fastest.");
}

std::string name_some(std::vector<std::string> names) {
  constexpr std::size_t kMostNames = 8;
  if (const std::size_t all = names.size(); all > kMostNames) {
    names.resize(kMostNames);
    names.back() = counted(all - kMostNames + 1, "other");
  }
  return join_in_prose(names);
}

std::string accuracy_text(double accuracy) { return fmt::format("{:.2f}%", 100 * accuracy); }

}  // namespace mnisttrain
