#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "experiments/report/charts.h"
#include "experiments/report/race.h"
#include "experiments/report/sections.h"
#include "support/text.h"
#include "support/timing.h"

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

// A result, and what it is compared with.
struct Comparison {
  const ProductResult *result, *base;

  bool is_reference() const { return result == base; }
  double speedup() const { return base->time.median / result->time.median; }
  bool is_noisy() const { return result->time.why_unranked(base->time) == Timing::kTooNoisy; }
};

// Of one shape's results. The reference depends only on where and how each ran.
std::vector<Comparison> compare(const Products& same, const std::string& reference) {
  std::map<std::string, const ProductResult*> known;
  std::vector<Comparison> comparisons;
  for (const ProductResult& r : same) {
    const Json& fields = r.variant.fields;
    const ProductResult*& base = known[json_line(
        {fields["kind"], fields["precision"], fields["element"], fields["threads"]})];
    if (base == nullptr) base = &reference_for(r, same, reference);
    comparisons.push_back({&r, base});
  }
  return comparisons;
}

std::string speed_cell(const Comparison& c) {
  if (c.is_reference()) return "reference";
  const Variant& base = c.base->variant;
  const std::string name = base.name() == c.result->variant.name() ? base.label : base.name();
  if (c.result->time.why_unranked(c.base->time) == Timing::kTie) return "ties " + name;
  return fmt::format("{}{} {}", c.base->time.times(c.result->time), c.is_noisy() ? "?" : "", name);
}

Table product_table(const std::vector<Comparison>& comparisons) {
  Table table{{"shape", "backend", ">time", ">spread", ">GFLOP/s", "speed", ">launch + wait",
               ">upload", ">download", ">adapter", "note"}};
  std::string shape;
  for (const Comparison& c : comparisons) {
    const ProductResult& r = *c.result;
    const bool first = std::exchange(shape, r.shape.name()) != r.shape.name();
    table.rows.push_back(
        {first ? shape : "", r.variant.label, r.time.text(), r.time.spread(),
         (r.time.estimate ? "~" : "") + format_number(r.shape.flops() / r.time.median / 1e9),
         speed_cell(c), host_time(r, "launch_seconds"), host_time(r, "upload_seconds"),
         host_time(r, "download_seconds"), host_time(r, "adapter_seconds"),
         r.padding_share > 0.5 ? format_percent(r.padding_share) + " of it is padding" : ""});
  }
  table.drop_empty_columns();
  return table;
}

// The geometric mean of each variant's speed-ups, with the first of its comparisons.
std::vector<std::pair<Comparison, double>> mean_speedups(const std::vector<Comparison>& all) {
  std::vector<std::pair<Comparison, double>> means;
  for (const auto& same :
       group_by(all, [](const Comparison& c) { return c.result->variant.label; })) {
    std::vector<double> speedups(same.size());
    std::ranges::transform(same, speedups.begin(), &Comparison::speedup);
    const auto estimated = std::ranges::find_if(
        same, [](const Comparison& c) { return c.result->time.estimate || c.base->time.estimate; });
    means.emplace_back(estimated != same.end() ? *estimated : same[0], geometric_mean(speedups));
  }
  return means;
}

std::vector<std::string> speed_sentences(std::vector<Comparison> all, bool several_shapes) {
  std::erase_if(all, std::mem_fn(&Comparison::is_reference));
  std::vector<std::string> sentences;
  for (const auto& same_base :
       group_by(all, [](const Comparison& c) { return c.base->variant.label; })) {
    std::vector<std::string> means;
    for (const auto& [c, mean] : mean_speedups(same_base)) {
      if (!c.result->variant.fields["define"].is_null()) continue;  // see choice_sentences
      means.push_back(fmt::format("{} {}{}×", c.result->variant.label,
                                  c.result->time.estimate || c.base->time.estimate ? "~" : "",
                                  format_number(mean)));
    }
    if (!means.empty())
      sentences.push_back(fmt::format("Speed against {}{}: {}.", same_base[0].base->variant.label,
                                      several_shapes ? ", as a geometric mean over the shapes" : "",
                                      join(means, "; ")));
  }
  if (std::ranges::any_of(all, &Comparison::is_noisy))
    sentences.emplace_back("A ? marks a ratio that is within the noise.");
  return sentences;
}

// The best choice of --define for each file.
std::vector<std::string> choice_sentences(std::vector<Comparison> all) {
  std::erase_if(all,
                [](const Comparison& c) { return c.result->variant.fields["define"].is_null(); });
  std::vector<std::string> sentences;
  for (const auto& of_file :
       group_by(all, [](const Comparison& c) { return c.result->variant.gemm(); })) {
    const auto means = mean_speedups(of_file);
    const auto& [best, speedup] =
        *std::ranges::max_element(means, {}, [](const auto& mean) { return mean.second; });
    sentences.push_back(fmt::format(
        "The best choice for {} is --define {}, at {}× the speed of {}.",
        best.result->variant.gemm(), shell_word(plain_text(best.result->variant.fields["define"])),
        format_number(speedup), best.base->variant.label));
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
  std::vector<Entrant> entrants;
  entrants.reserve(same_shape.size());
  for (const ProductResult& r : same_shape) entrants.push_back({&r.variant, r.time, nullptr, &r});
  return *reference_among(entrants, result.variant, reference).product;
}

void add_speedups(std::vector<Json>& rows, const std::string& reference) {
  for (const MachineResults& machine : pool(rows)) {
    for (const ProductResult& result : machine.products) {
      const ProductResult& base = reference_for(result, machine.products, reference);
      for (Json& row : rows) {
        if (row.value("seconds", Json()) != result.time.median ||
            row["gemm"] != result.variant.gemm())
          continue;
        row.update({{"reference", base.variant.gemm()},
                    {"speedup", base.time.median / result.time.median}});
      }
    }
  }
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
  std::vector<Comparison> comparisons;
  for (const Products& same : shapes)
    std::ranges::copy(compare(same, reference), std::back_inserter(comparisons));
  document.blocks.emplace_back(product_table(comparisons));
  std::vector<std::string> sentences = choice_sentences(comparisons);
  std::ranges::copy(speed_sentences(comparisons, shapes.size() > 1), std::back_inserter(sentences));
  document.add_sentences(sentences);
}

}  // namespace mnisttrain
