#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "experiments/report/charts.h"
#include "experiments/report/sections.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

using Products = std::vector<ProductResult>;

constexpr int kMostCrossovers = 8;

std::vector<Products> by_shape(const Products& results) {
  return group_by(results, [](const ProductResult& r) { return r.shape.name(); });
}

std::string host_time(const ProductResult& r, const std::string& field) {
  return r.host_seconds.contains(field) ? format_seconds(r.host_seconds.at(field)) : "";
}

// What each of one shape's results is compared with. That depends only on where and how it ran.
std::vector<const ProductResult*> references_of(const Products& same,
                                                const std::string& reference) {
  std::map<std::string, const ProductResult*> known;
  std::vector<const ProductResult*> bases;
  for (const ProductResult& r : same) {
    const Json& fields = r.variant.fields;
    const ProductResult*& base = known[json_line(
        {fields["kind"], fields["precision"], fields["element"], fields["threads"]})];
    if (base == nullptr) base = &reference_for(r, same, reference);
    bases.push_back(base);
  }
  return bases;
}

Table product_table(const std::vector<Products>& shapes, const std::string& reference) {
  Table table{{"shape", "backend", ">time", ">spread", ">GFLOP/s", "speed", ">launch + wait",
               ">upload", ">download", ">adapter"}};
  for (const Products& same : shapes) {
    const std::vector<const ProductResult*> bases = references_of(same, reference);
    for (const ProductResult& r : same) {
      const ProductResult& base = *bases[&r - same.data()];
      const std::string why = r.time.why_unranked(base.time);
      const std::string name =
          base.variant.name() == r.variant.name() ? base.variant.label : base.variant.name();
      const std::string speed = &base == &r           ? "reference"
                                : why == Timing::kTie ? "ties " + name
                                : why.empty()         ? base.time.times(r.time) + ' ' + name
                                                      : why;
      table.rows.push_back(
          {&r == same.data() ? r.shape.name() : "", r.variant.label, r.time.text(), r.time.spread(),
           (r.time.estimate ? "~" : "") + format_number(r.shape.flops() / r.time.median / 1e9),
           speed, host_time(r, "launch_seconds"), host_time(r, "upload_seconds"),
           host_time(r, "download_seconds"), host_time(r, "adapter_seconds")});
    }
  }
  table.drop_empty_columns();
  return table;
}

std::vector<std::string> mean_speed_sentences(const std::vector<Products>& shapes,
                                              const std::string& reference) {
  struct Ratio {
    std::string label, base;
    double logarithm;
    bool estimate;
  };
  std::vector<Ratio> ratios;
  for (const Products& same : shapes) {
    const std::vector<const ProductResult*> bases = references_of(same, reference);
    for (const ProductResult& r : same) {
      const ProductResult& base = *bases[&r - same.data()];
      if (&base != &r)
        ratios.push_back({r.variant.label, base.variant.label,
                          std::log(base.time.median / r.time.median),
                          r.time.estimate || base.time.estimate});
    }
  }
  std::vector<std::string> sentences;
  for (const auto& same_base : group_by(ratios, [](const Ratio& r) { return r.base; })) {
    std::vector<std::string> means;
    for (const auto& same : group_by(same_base, [](const Ratio& r) { return r.label; })) {
      if (same.size() < 2) continue;
      double sum = 0;
      for (const Ratio& r : same) sum += r.logarithm;
      means.push_back(fmt::format("{} {}{}×", same[0].label,
                                  std::ranges::any_of(same, &Ratio::estimate) ? "~" : "",
                                  format_number(std::exp(sum / static_cast<double>(same.size())))));
    }
    if (!means.empty())
      sentences.push_back(fmt::format("Speed against {}, as a geometric mean over the shapes: {}.",
                                      same_base[0].base, join(means, "; ")));
  }
  return sentences;
}

// The best CPU and GPU results for one shape.
struct Duel {
  ProductResult cpu, gpu;
};

std::vector<Duel> duels_of(const Products& family) {
  std::vector<Duel> duels;
  for (const Products& same : by_shape(family)) {
    const ProductResult* cpu = nullptr;
    const ProductResult* gpu = nullptr;
    for (const ProductResult& r : same) {
      if (r.variant.on_gpu() && !(r.host_seconds.contains("resident_seconds") &&
                                  r.host_seconds.contains("round_trip_seconds")))
        continue;
      const ProductResult*& best = r.variant.on_gpu() ? gpu : cpu;
      if (best == nullptr || r.time.median < best->time.median) best = &r;
    }
    if (cpu != nullptr && gpu != nullptr) duels.push_back({*cpu, *gpu});
  }
  std::ranges::sort(duels, {}, [](const Duel& duel) { return duel.cpu.shape.m; });
  return duels;
}

std::string crossover_sentence(const std::vector<Duel>& duels, const char* field,
                               const char* condition) {
  const auto lost = std::find_if(duels.rbegin(), duels.rend(), [&](const Duel& d) {
    return d.gpu.host_seconds.at(field) >= d.cpu.time.low;
  });
  if (lost == duels.rbegin())
    return fmt::format("{}, the GPU is not ahead even at {} rows.", condition,
                       format_count(lost->cpu.shape.m));
  if (lost == duels.rend()) return fmt::format("{}, the GPU wins at every size.", condition);
  return fmt::format("{}, the GPU wins from {} rows on, and not at {}.", condition,
                     format_count(std::prev(lost)->cpu.shape.m), format_count(lost->cpu.shape.m));
}

// Products that differ only in their rows, on the CPU against a GPU that has to be reached.
void add_crossover(Document& document, const std::vector<Duel>& duels, const std::string& machine) {
  const Shape& shape = duels[0].cpu.shape;
  const std::string title =
      fmt::format("CPU against GPU: M×{} times {}×{}, random values", shape.k, shape.k, shape.n);
  Table table{{">M", "best CPU", ">time", "best GPU", ">kernel", ">launch + wait", ">download",
               ">total without upload", ">upload", ">total"}};
  std::vector<Series> series{{"best CPU backend", 0},
                             {"GPU kernel alone", 2},
                             {"GPU, with download", 1},
                             {"GPU, with upload too", 3}};
  for (const auto& [cpu, gpu] : duels) {
    table.rows.push_back({format_count(cpu.shape.m), cpu.variant.label, cpu.time.text(),
                          gpu.variant.label, gpu.time.text(), host_time(gpu, "launch_seconds"),
                          host_time(gpu, "download_seconds"), host_time(gpu, "resident_seconds"),
                          host_time(gpu, "upload_seconds"), host_time(gpu, "round_trip_seconds")});
    const std::array seconds{cpu.time.median, gpu.time.median,
                             gpu.host_seconds.at("resident_seconds"),
                             gpu.host_seconds.at("round_trip_seconds")};
    for (std::size_t i = 0; i < series.size(); ++i)
      series[i].points.push_back({static_cast<double>(cpu.shape.m), seconds[i]});
    series[0].estimates.push_back(cpu.time.estimate);
  }
  document.blocks.emplace_back(Heading{3, title});
  document.blocks.emplace_back(table);
  document.add_sentences(
      {"To use a GPU, the program uploads the inputs, launches the kernel, waits for it and "
       "downloads the result.",
       crossover_sentence(duels, "resident_seconds",
                          "With its inputs already there and the result copied back"),
       crossover_sentence(duels, "round_trip_seconds", "Counting the upload"),
       "The totals are timed whole. They wait once where the parts each wait, so they can be less "
       "than the sum."});
  document.blocks.emplace_back(line_chart({"crossover", title, machine}, count_axis("rows, M"),
                                          seconds_axis("time"), series));
}

}  // namespace

const ProductResult& reference_for(const ProductResult& result, const Products& same_shape,
                                   const std::string& reference) {
  // Among the variants of a backend, one with the same element type, precision and threads comes
  // first.
  const auto rank = [&](const ProductResult& other) {
    const std::array<std::string, 4> preferred{reference, "cublas", "blas", "eigen"};
    const auto preference = std::ranges::find(preferred, other.variant.gemm()) - preferred.begin();
    return std::tuple(preference > 0, other.variant.on_gpu() != result.variant.on_gpu(), preference,
                      other.variant.element() != result.variant.element(),
                      other.variant.element() != "float",
                      other.variant.precision() != result.variant.precision(),
                      other.variant.fields["threads"] != result.variant.fields["threads"]);
  };
  return *std::ranges::min_element(same_shape, {}, rank);
}

void add_products(Document& document, const MachineResults& machine, const std::string& reference) {
  if (machine.products.empty()) return;
  int crossovers = 0;
  for (const Products& family : group_by(machine.products, [](const ProductResult& r) {
         return std::tuple(r.shape.n, r.shape.k, r.shape.op());
       })) {
    if (const auto duels = duels_of(family); duels.size() >= 2 && ++crossovers <= kMostCrossovers)
      add_crossover(document, duels, machine.name);
  }
  const std::vector<Products> shapes = by_shape(machine.products);
  document.blocks.emplace_back(Heading{3, "The GEMM alone, on random values"});
  document.blocks.emplace_back(product_table(shapes, reference));
  document.add_sentences(mean_speed_sentences(shapes, reference));
}

}  // namespace mnisttrain
