#include <algorithm>
#include <set>

#include "experiments/report/naming.h"
#include "experiments/report/race.h"
#include "experiments/report/sections.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

bool runs_on_gpu(const Entrant& e) { return e.variant->on_gpu(); }

// A race is the better answer for having more backends, fewer estimates, and then more work.
auto merit(const Race& race) {
  std::set<std::string> all;
  std::set<std::string> measured;
  for (const Entrant& e : race.entrants) {
    if (e.variant->peer()) continue;
    all.insert(e.variant->gemm());
    if (!e.time.estimate) measured.insert(e.variant->gemm());
  }
  return std::tuple(all.size(), measured.size(), race.entrants[0].flops());
}

const Race& best_race(const std::vector<const Race*>& races) {
  return **std::ranges::max_element(races, {}, [](const Race* race) { return merit(*race); });
}

// Of the races of one piece of work, the best. If it lacks the CPU or the GPU, and another machine
// ran that, it gets those entrants too.
Race with_both_devices(std::vector<const Race*> same_work) {
  Race race = best_race(same_work);
  const bool gpu = runs_on_gpu(race.entrants[0]);
  const auto lacking = [&](const Entrant& e) { return runs_on_gpu(e) != gpu; };
  std::erase_if(same_work,
                [&](const Race* r) { return std::ranges::none_of(r->entrants, lacking); });
  if (same_work.empty() || std::ranges::any_of(race.entrants, lacking)) return race;
  const Race& other = best_race(same_work);
  std::ranges::copy_if(other.entrants, std::back_inserter(race.entrants), lacking);
  race.sort();
  race.machine =
      fmt::format("GPU: {}. CPU: {}", (gpu ? race : other).machine, (gpu ? other : race).machine);
  return race;
}

std::optional<Race> leading_race(const std::vector<MachineResults>& machines) {
  std::vector<Race> races;
  for (const auto races_of : {training_races, product_races}) {
    for (const MachineResults& machine : machines)
      std::ranges::move(races_of(machine), std::back_inserter(races));
    if (!races.empty()) break;
  }
  if (races.empty()) return std::nullopt;
  std::vector<Race> joined;
  for (const auto& same_work : group_by(pointers_to(races), [](const Race* r) { return r->key; }))
    joined.push_back(with_both_devices(same_work));
  return *std::ranges::max_element(joined, {}, [](const Race& race) {
    const auto on_gpu = std::ranges::count_if(race.entrants, runs_on_gpu);
    return std::pair(on_gpu > 0 && on_gpu < std::ssize(race.entrants), merit(race));
  });
}

// Those that the answer speaks of: ours if there are any, up to the slowest that the chart has.
std::vector<Entrant> contenders(const Race& race) {
  std::vector<Entrant> ours = race.ours();
  if (ours.empty()) return race.entrants;
  if (const std::vector<Entrant> shown = thinned(race).ours(); !shown.empty()) {
    const auto last = std::ranges::find(ours, shown.back().variant, &Entrant::variant);
    if (last != ours.end()) ours.erase(last + 1, ours.end());
  }
  return ours;
}

std::string headline(const Race& race, const std::vector<Entrant>& ours) {
  const Entrant& fastest = ours.front();
  const Entrant& slowest = ours.back();
  const std::string work = race.is_training() ? "an epoch" : "the product " + race.label;
  const auto took = [&](const Entrant& e) {
    const bool tell_device = runs_on_gpu(e) && runs_on_gpu(fastest) != runs_on_gpu(slowest);
    return fmt::format("{} with {}{}", e.time.text(), e.variant->label,
                       tell_device ? " on the GPU" : "");
  };
  if (ours.size() == 1) {
    const auto share = race.is_training() ? fastest.training->gemm_share : std::nullopt;
    return fmt::format("With {}, {} takes {}{}.", fastest.variant->label, work, fastest.time.text(),
                       share ? ", and matmuls take " + format_percent(*share) + " of that" : "");
  }
  const std::string why = slowest.time.why_unranked(fastest.time);
  const bool one_backend = std::ranges::all_of(
      ours, [&](const Entrant& e) { return e.variant->gemm() == fastest.variant->gemm(); });
  const std::string verdict =
      why == Timing::kTie ? "These runs tie"
      : !why.empty()
          ? "These runs are too noisy to rank"
          : fmt::format("The choice of {} makes {} {} as fast", one_backend ? "settings" : "matmul",
                        race.is_training() ? "training" : "multiplying",
                        slowest.time.times(fastest.time));
  return fmt::format("{}: {} takes {}, and {}.", verdict, work, took(fastest), took(slowest));
}

// Takes the headline's gain apart, where some of it is owed to a GPU or to more threads.
std::vector<std::string> fairness_sentences(const std::vector<Entrant>& ours) {
  if (runs_on_gpu(ours.back())) return {};
  const Entrant& slowest = ours.back();
  const auto gain = [&](const char* condition, const Entrant& e) {
    return e.time.ties(slowest.time)
               ? ""
               : fmt::format("{}, {} is {} as fast as {}.", condition, e.variant->label,
                             slowest.time.times(e.time), slowest.variant->label);
  };
  std::vector<std::string> sentences;
  const Entrant& cpu = *std::ranges::find_if_not(ours, runs_on_gpu);
  if (runs_on_gpu(ours[0])) sentences.push_back(gain("On the CPU alone", cpu));
  const std::optional<int> threads = slowest.variant->gemm_threads;
  if (threads && cpu.variant->gemm_threads > threads && !cpu.time.ties(slowest.time)) {
    sentences.push_back(fmt::format(
        "Part of the gain is from threads: {} multiplies on {}, and {} on {}.", cpu.variant->name(),
        *cpu.variant->gemm_threads, slowest.variant->name(), *threads));
    sentences.push_back(
        gain("With equal threads", *std::ranges::find(ours, threads, [](const Entrant& e) {
               return e.variant->gemm_threads;
             })));
  }
  return sentences;
}

std::string copying_sentences(const ProductResult& on_gpu) {
  std::string text = "A GPU's time leaves out launching its kernel and copying the matrices.";
  if (!on_gpu.host_seconds.contains("round_trip_seconds")) return text;
  return fmt::format("{} With those, {} takes {}.", text, on_gpu.variant.label,
                     format_seconds(on_gpu.host_seconds.at("round_trip_seconds")));
}

std::vector<std::string> mishap_sentences(const std::vector<MachineResults>& machines) {
  std::size_t checks = 0;
  std::size_t passed = 0;
  std::size_t failures = 0;
  for (const MachineResults& machine : machines) {
    checks += machine.checks.size();
    for (const Json& check : machine.checks) passed += check.value("outcome", Json()) == "passed";
    for (const std::string& note : machine.notes) failures += note.starts_with("Failed");
  }
  return {checks == 0 ? ""
                      : fmt::format("Of {} of your own, {} passed the check; see the leaderboard.",
                                    counted(checks, "kernel"), passed),
          failures == 0 ? "" : counted(failures, "run") + " failed, and the notes say why."};
}

}  // namespace

void add_answer(Document& document, const std::vector<MachineResults>& machines) {
  std::vector<std::string> remarks;
  if (const std::optional<Race> race = leading_race(machines)) {
    const std::vector<Entrant> ours = contenders(*race);
    document.add_sentences({headline(*race, ours)});
    document.blocks.emplace_back(race_chart(*race));
    remarks = fairness_sentences(ours);
    remarks.insert(remarks.begin(), rivals_sentence(ours));
    if (const auto gpu = std::ranges::find_if(ours, runs_on_gpu);
        gpu != ours.end() && gpu->product != nullptr)
      remarks.push_back(copying_sentences(*gpu->product));
  } else {
    document.add_sentences({"Nothing was timed, so there is nothing to compare."});
  }
  std::ranges::move(mishap_sentences(machines), std::back_inserter(remarks));
  document.add_sentences(remarks);
  document.answer_blocks = document.blocks.size();
}

}  // namespace mnisttrain
