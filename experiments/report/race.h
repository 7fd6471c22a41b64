// A race is one piece of work, an epoch or a product, as several backends did it on one machine.
#pragma once

#include "experiments/report/document.h"
#include "experiments/report/results.h"

namespace mnisttrain {

struct Entrant {
  const Variant* variant;
  Timing time;
  const TrainingResult* training;  // one of these two is null
  const ProductResult* product = nullptr;

  std::string work() const;  // "an epoch of" its workload, or its shape
  double flops() const;
  double padding_share() const;
};

std::vector<Entrant> entrants_of(const MachineResults& machine);  // all its results

// What a variant is compared with, among entrants of the same work: the backend that `reference`
// names, or else its device's library, or else the first that is built in.
const Entrant& reference_among(const std::vector<Entrant>& same_work, const Variant& variant,
                               const std::string& reference);

// It points into the MachineResults that it is from.
struct Race {
  std::string key;  // the same for the same work on any machine
  std::string label, machine;
  std::vector<Entrant> entrants;  // the fastest first
  std::string omissions{};        // sentences on the entrants that were left out

  bool is_training() const { return entrants[0].training != nullptr; }

  // Without the peers, and with only the longest of runs that differ in nothing but their length.
  std::vector<Entrant> ours() const;
  void sort();
};

std::vector<Race> training_races(const MachineResults& machine);
std::vector<Race> product_races(const MachineResults& machine);

// With no more entrants than a chart has room for: each backend's fastest, and of those the first.
Race thinned(Race race);
Figure race_chart(const Race& race);  // a bar for each of them

// Names those that cannot be ranked behind the first of `entrants`, and says why; or is empty.
std::string rivals_sentence(const std::vector<Entrant>& entrants);

// As "a, b and c", with a count in place of the end of a long list.
std::string name_some(std::vector<std::string> names);

std::string accuracy_text(double accuracy);  // 97.81%

}  // namespace mnisttrain
