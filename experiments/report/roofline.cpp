#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "experiments/report/charts.h"
#include "experiments/report/sections.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

struct Dot {
  Variant variant;
  Point at;  // flops a byte, and GFLOP/s
  bool estimate;
  std::string subject;
};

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

std::vector<Dot> dots_under(const DeviceCeilings& roof, const MachineResults& machine) {
  std::vector<Dot> dots;
  for (const TrainingResult& r : machine.training) {
    if (r.gemm_gflops())
      dots.push_back({r.variant,
                      {intensity(r.workload), *r.gemm_gflops()},
                      r.epoch.estimate,
                      r.workload.label});
  }
  for (const ProductResult& r : machine.products) {
    const Shape& s = r.shape;
    dots.push_back({r.variant,
                    {s.flops() / least_bytes(s.m, s.n, s.k), s.flops() / r.time.median / 1e9},
                    r.time.estimate,
                    s.name()});
  }
  std::erase_if(dots, [&](const Dot& dot) {
    const auto differs = [&](const char* field) {
      return dot.variant.fields[field] != roof.variant.fields[field];
    };
    return differs("kind") || differs("threads") || differs("device") || dot.variant.peer();
  });
  std::ranges::stable_sort(dots, {}, [](const Dot& dot) { return dot.at.x; });
  return dots;
}

}  // namespace

void add_rooflines(Document& document, const MachineResults& machine) {
  for (const DeviceCeilings& roof : machine.ceilings) {
    std::vector<Dot> dots = dots_under(roof, machine);
    std::set<std::string> left_out;
    for (const Dot& dot : dots) {
      if (!dot.variant.arithmetic.empty()) left_out.insert(dot.variant.label);
    }
    std::erase_if(dots, [](const Dot& dot) { return !dot.variant.arithmetic.empty(); });
    if (dots.empty()) continue;
    const double ridge = roof.gflops / roof.gigabytes_per_second;
    const double left = std::min(dots.front().at.x, ridge) / 3;
    std::vector<Series> series{{.label = "roof",
                                .style = kGuide,
                                .points = {{left, left * roof.gigabytes_per_second},
                                           {ridge, roof.gflops},
                                           {std::max(dots.back().at.x, ridge) * 3, roof.gflops}}}};
    std::set<std::string> datasets;
    for (const TrainingResult& r : machine.training)
      datasets.insert(plain_text(r.workload.fields["dataset"]));
    if (!machine.products.empty()) datasets.insert("random matrices");
    for (const std::vector<Dot>& same :
         group_by(dots, [](const Dot& dot) { return dot.variant.label; })) {
      series.push_back({same[0].variant.label, same[0].variant.series});
      for (const Dot& dot : same) {
        series.back().points.push_back(dot.at);
        series.back().estimates.push_back(dot.estimate);
      }
    }

    const Dot& best = *std::ranges::max_element(dots, {}, [](const Dot& dot) { return dot.at.y; });
    const std::string threads = plain_text(roof.variant.fields["threads"]);
    const std::string title = "Roofline: " + roof.device +
                              (threads.empty()  ? ""
                               : threads == "1" ? ", 1 thread"
                                                : ", " + threads + " threads");
    const bool above = std::ranges::any_of(
        dots, [&](const Dot& dot) { return dot.at.y > dot.at.x * roof.gigabytes_per_second; });
    document.blocks.emplace_back(Heading{3, title});
    document.add_sentences(
        {fmt::format("The measured peak is {} GFLOP/s and a large copy moves {} GB/s, so memory "
                     "limits products below {} flops a byte.",
                     format_number(roof.gflops), format_number(roof.gigabytes_per_second),
                     format_number(ridge)),
         fmt::format("The closest to the peak is {}, at {}{} of it ({}).", best.variant.label,
                     best.estimate ? "~" : "", format_percent(best.at.y / roof.gflops),
                     best.subject),
         above ? "Points above the slope have operands that stay in a cache." : "",
         left_out.empty()
             ? ""
             : fmt::format("That peak is of plain float32 arithmetic, and so no roof for {}.",
                           join_in_prose({left_out.begin(), left_out.end()}))});
    document.blocks.emplace_back(line_chart(
        {"roofline", title, "GEMMs on " + join_in_prose({datasets.begin(), datasets.end()})},
        count_axis("flops a byte, moving each matrix once"), count_axis("GFLOP/s"), series));
  }
}

}  // namespace mnisttrain
