#include "experiments/report/race.h"

#include <algorithm>
#include <set>

#include "experiments/report/charts.h"
#include "experiments/report/naming.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

std::vector<Race> races_of(const MachineResults& machine, bool training) {
  std::vector<Entrant> entrants = entrants_of(machine);
  std::erase_if(entrants, [&](const Entrant& e) { return (e.training != nullptr) != training; });
  const auto key = [&](const Entrant& e) {
    return training ? json_line(e.training->workload.fields) : e.work();
  };
  std::vector<Race> races;
  for (const std::vector<Entrant>& same : group_by(entrants, key)) {
    const std::string label = training ? same[0].training->workload.label : same[0].work();
    races.emplace_back(Race{key(same[0]), label, machine.name, same}).sort();
  }
  return races;
}

}  // namespace

std::string Entrant::work() const {
  return training != nullptr ? "an epoch of " + training->workload.label : product->shape.name();
}

double Entrant::flops() const {
  if (training == nullptr) return product->shape.flops();
  const Workload& workload = training->workload;
  return workload.architecture.training_flops_per_example() * workload.train_examples;
}

double Entrant::padding_share() const {
  return training != nullptr ? training->padding_share : product->padding_share;
}

std::vector<Entrant> entrants_of(const MachineResults& machine) {
  std::vector<Entrant> all;
  all.reserve(machine.training.size() + machine.products.size());
  for (const TrainingResult& r : machine.training) all.push_back({&r.variant, r.epoch, &r});
  for (const ProductResult& r : machine.products) all.push_back({&r.variant, r.time, nullptr, &r});
  return all;
}

const Entrant& reference_among(const std::vector<Entrant>& same_work, const Variant& variant,
                               const std::string& reference) {
  // Among the variants of a backend, one with the same element type, precision and threads comes
  // first.
  const auto rank = [&](const Entrant& entrant) {
    const Variant& other = *entrant.variant;
    const std::array<std::string, 4> preferred{reference, "cublas", "blas", "eigen"};
    const auto preference = std::ranges::find(preferred, other.gemm()) - preferred.begin();
    return std::tuple(preference > 0, other.on_gpu() != variant.on_gpu(), preference, other.own,
                      other.element() != variant.element(), other.element() != "float",
                      other.precision() != variant.precision(),
                      other.fields["threads"] != variant.fields["threads"]);
  };
  return *std::ranges::min_element(same_work, {}, rank);
}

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

std::vector<Race> training_races(const MachineResults& machine) { return races_of(machine, true); }
std::vector<Race> product_races(const MachineResults& machine) { return races_of(machine, false); }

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
