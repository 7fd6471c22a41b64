// What tells results apart, and the names that a reader sees for them.
#pragma once

#include "experiments/report/results.h"

namespace mnisttrain {

// The distinct variants or workloads among some rows, and which of them each row has.
template <class Item>
struct Distinct {
  std::vector<Item> items;
  std::vector<std::size_t> of_row;

  const Item& at_row(std::size_t row) const { return items[of_row[row]]; }
};

Distinct<Variant> variants_of(const std::vector<const Json*>& rows);
Distinct<Workload> workloads_of(const std::vector<const Json*>& runs);

// The variant's label as if all others had the same `field`.
std::string label_without(const Variant& variant, const std::string& field);

std::string counted(std::size_t count, const std::string& noun);  // 1 epoch, 2 epochs

}  // namespace mnisttrain
