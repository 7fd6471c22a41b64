#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "experiments/report/charts.h"
#include "experiments/report/naming.h"
#include "experiments/report/race.h"
#include "experiments/report/sections.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

constexpr std::size_t kMostRooflines = 8;

// Each operand is read once and the result written once.
double least_bytes(double m, double n, double k) { return sizeof(float) * (m * k + k * n + m * n); }

double intensity(const Workload& workload) {
  const std::vector<int>& widths = workload.architecture.widths;
  const double batch = std::min(workload.batch_size, workload.train_examples);
  double bytes = 0;
  for (int l = 0; l < workload.architecture.layers(); ++l)
    bytes += (l == 0 ? 2 : 3) * least_bytes(batch, widths[l], widths[l + 1]);
  return workload.architecture.training_flops_per_example() * batch / bytes;
}

// Flops a byte, and GFLOP/s.
Point point_of(const Entrant& e) {
  if (e.training != nullptr)
    return {intensity(e.training->workload), e.training->gemm_gflops().value_or(0)};
  const Shape& s = e.product->shape;
  return {s.flops() / least_bytes(s.m, s.n, s.k), s.flops() / e.time.median / 1e9};
}

std::vector<Entrant> dots_under(const DeviceCeilings& roof, const MachineResults& machine) {
  std::vector<Entrant> dots = entrants_of(machine);
  std::erase_if(dots, [&](const Entrant& dot) {
    const auto differs = [&](const char* field) {
      return dot.variant->fields[field] != roof.variant.fields[field];
    };
    return differs("kind") || differs("threads") || differs("device") || dot.variant->peer() ||
           point_of(dot).y == 0;
  });
  std::ranges::stable_sort(dots, {}, [](const Entrant& dot) { return point_of(dot).x; });
  return dots;
}

std::string roof_name(const DeviceCeilings& roof) {
  const Json& threads = roof.variant.fields["threads"];
  return roof.device + (threads.is_null() ? "" : ", " + counted(threads, "thread"));
}

// Whether it does every multiply-add, on the units that the peak is of.
bool is_plain(const Entrant& dot) {
  return dot.variant->arithmetic.empty() &&
         !(dot.variant->own && dot.variant->precision() != "fp32");
}

// A machine's speed drifts, so a backend may have been faster than the loop that measured the peak.
std::vector<DeviceCeilings> roofs_of(const MachineResults& machine) {
  std::vector<DeviceCeilings> roofs = machine.ceilings;
  for (DeviceCeilings& roof : roofs) {
    for (const Entrant& dot : dots_under(roof, machine)) {
      if (is_plain(dot)) roof.gflops = std::max(roof.gflops, point_of(dot).y);
    }
  }
  return roofs;
}

void add_roofline(Document& document, const DeviceCeilings& roof, const MachineResults& machine) {
  std::vector<Entrant> dots = dots_under(roof, machine);
  std::set<std::string> left_out;
  for (const Entrant& dot : dots) {
    if (!is_plain(dot)) left_out.insert(dot.variant->name());
  }
  std::erase_if(dots, std::not_fn(is_plain));
  if (dots.empty()) return;
  const auto highest = [](const std::vector<Entrant>& some) {
    return *std::ranges::max_element(some, {}, [](const Entrant& dot) { return point_of(dot).y; });
  };
  auto curves = group_by(dots, [](const Entrant& dot) { return dot.variant->label; });
  std::ranges::stable_sort(curves, std::greater(),
                           [&](const auto& c) { return point_of(highest(c)).y; });

  const double ridge = roof.gflops / roof.gigabytes_per_second;
  const double left = std::min(point_of(dots.front()).x, ridge) / 3;
  std::vector<Series> series{
      {.label = "the roof",
       .style = kGuide,
       .points = {{left, left * roof.gigabytes_per_second},
                  {ridge, roof.gflops},
                  {std::max(point_of(dots.back()).x, ridge) * 3, roof.gflops}}}};
  ChartTitle title{"roofline", "Roofline: " + roof_name(roof),
                   "Each point is the GEMMs of one workload or shape"};
  for (const std::vector<Entrant>& same : few_lines(curves, title)) {
    series.push_back({same[0].variant->label, static_cast<int>(series.size()) - 1});
    for (const Entrant& dot : same) series.back().add(point_of(dot), dot.time.estimate);
  }

  const Entrant best = highest(dots);
  const bool above = std::ranges::any_of(dots, [&](const Entrant& dot) {
    return point_of(dot).y > point_of(dot).x * roof.gigabytes_per_second;
  });
  document.blocks.emplace_back(Heading{4, title.title, false});
  document.add_sentences(
      {fmt::format(
           "The roof is the best speed that these limits allow. It slopes down below {} "
           "flops a byte, where a product does so few operations (flops) for each byte that "
           "it waits for memory.",
           format_number(ridge)),
       fmt::format("The closest to the peak is {}, at {}{} of it ({}).", best.variant->label,
                   best.time.estimate ? "~" : "", format_percent(point_of(best).y / roof.gflops),
                   best.work()),
       above ? "A point can lie above the slope when its matrices stay in a cache." : "",
       left_out.empty() ? ""
                        : fmt::format("The peak is of plain float32 arithmetic, so it does not "
                                      "apply to {}.",
                                      name_some({left_out.begin(), left_out.end()}))});
  document.blocks.emplace_back(
      line_chart(title, count_axis("flops a byte"), count_axis("GFLOP/s"), series));
}

}  // namespace

void add_rooflines(Document& document, const MachineResults& machine) {
  if (machine.ceilings.empty()) return;
  Table table{{"device", ">peak of float32 arithmetic", ">copying memory"}};
  const std::vector<DeviceCeilings> roofs = roofs_of(machine);
  for (const DeviceCeilings& roof : roofs) {
    table.rows.push_back({roof_name(roof), format_number(roof.gflops) + " GFLOP/s",
                          format_number(roof.gigabytes_per_second) + " GB/s"});
  }
  document.blocks.insert(document.blocks.end(),
                         {Heading{3, "The hardware's measured limits"}, table});
  for (std::size_t i = 0; i < std::min(machine.ceilings.size(), kMostRooflines); ++i)
    add_roofline(document, roofs[i], machine);
}

}  // namespace mnisttrain
