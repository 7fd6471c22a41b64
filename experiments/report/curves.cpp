#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "experiments/report/charts.h"
#include "experiments/report/sections.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

using Results = std::vector<TrainingResult>;
using Measure = std::function<std::optional<double>(const TrainingResult&)>;

// A setting that a curve runs along.
struct Dimension {
  std::string name;
  Measure value;
  std::function<std::string(const TrainingResult&)> rest;  // what is the same along a curve
  std::function<std::string(const TrainingResult&)> title;
};

std::optional<double> hidden_width(const TrainingResult& r) {
  const std::vector<int>& widths = r.workload.architecture.widths;
  const std::set<int> hidden(widths.begin() + 1, widths.end() - 1);
  return hidden.size() == 1 ? std::optional<double>(*hidden.begin()) : std::nullopt;
}

std::string dataset_of(const TrainingResult& r) { return plain_text(r.workload.fields["dataset"]); }

// For each chart its curves, each of one variant, with at least two results in order of `x`.
template <class Result>
std::vector<std::vector<std::vector<Result>>> find_curves(std::vector<Result> results,
                                                          const auto& x, const auto& chart_key,
                                                          const auto& curve_key) {
  std::erase_if(results, [&](const Result& r) { return !x(r); });
  std::vector<std::vector<std::vector<Result>>> charts;
  for (const auto& chart : group_by(results, chart_key)) {
    auto curves = group_by(chart, curve_key);
    std::erase_if(curves, [](const auto& curve) { return curve.size() < 2; });
    for (auto& curve : curves) std::ranges::sort(curve, {}, [&](const Result& r) { return *x(r); });
    if (!curves.empty()) charts.push_back(curves);
  }
  return charts;
}

std::vector<Series> series_of(const std::vector<Results>& curves, const Measure& x,
                              const Measure& y) {
  std::vector<Series> all;
  for (const Results& curve : curves) {
    Series series{curve[0].variant.label, curve[0].variant.series};
    for (const TrainingResult& r : curve) {
      if (!y(r)) continue;
      series.points.push_back({*x(r), *y(r)});
      series.estimates.push_back(r.epoch.estimate);
    }
    if (!series.points.empty()) all.push_back(series);
  }
  return all;
}

std::string dominance_sentence(const Series& shares, const std::string& dimension) {
  const std::vector<Point>& points = shares.points;
  const auto minor =
      std::find_if(points.rbegin(), points.rend(), [](const Point& p) { return p.y < 0.5; });
  const std::string range =
      fmt::format("With {}, GEMMs take {} of the epoch at {} {} and {} at {}", shares.label,
                  format_percent(points.front().y), dimension, points.front().x,
                  format_percent(points.back().y), points.back().x);
  if (minor == points.rend() || minor == points.rbegin()) return range + ".";
  return fmt::format("{}; they take under half at {} and dominate from {} on.", range, minor->x,
                     std::prev(minor)->x);
}

void add_dimension(Document& document, const MachineResults& machine, const Dimension& d) {
  const auto variant = [](const TrainingResult& r) { return key_without(r.variant.fields); };
  for (const auto& curves : find_curves(machine.training, d.value, d.rest, variant)) {
    const std::string subject = fmt::format("against {}: {}", d.name, d.title(curves[0][0]));
    const Measure rate = [](const TrainingResult& r) {
      return r.workload.train_examples / r.epoch.median;
    };
    const std::vector<Series> shares = series_of(curves, d.value, &TrainingResult::gemm_share);
    std::vector<std::string> sentences(shares.size());
    std::ranges::transform(shares, sentences.begin(),
                           [&](const Series& s) { return dominance_sentence(s, d.name); });
    document.blocks.emplace_back(Heading{3, "Speed " + subject});
    document.add_sentences(sentences);
    document.blocks.emplace_back(line_chart({"speed", "Speed " + subject, machine.name},
                                            count_axis(d.name), count_axis("examples a second"),
                                            series_of(curves, d.value, rate)));
    if (shares.empty()) continue;
    document.blocks.emplace_back(line_chart({"share", "GEMM share " + subject, machine.name},
                                            count_axis(d.name),
                                            percent_axis("share of the epoch in GEMMs"), shares));
  }
}

// A training epoch or a product, as tile curves need them.
struct Timed {
  std::string subject;
  Variant variant;
  Timing time;

  std::optional<double> tile() const {
    return variant.fields["tile"].is_number() && variant.fields["tile"] > 0
               ? std::optional<double>(variant.fields["tile"])
               : std::nullopt;
  }
  std::string name() const {
    std::string label = variant.label;
    const std::string part = ", tile " + plain_text(variant.fields["tile"]);
    return label.find(part) == std::string::npos ? label
                                                 : label.erase(label.find(part), part.size());
  }
};

std::string tile_sentence(const std::vector<Timed>& curve) {
  const Timed& best =
      *std::ranges::min_element(curve, {}, [](const Timed& t) { return t.time.median; });
  std::vector<std::string> tied;
  for (const Timed& t : curve) {
    if (t.time.ties(best.time)) tied.push_back(fmt::format("{}", *t.tile()));
  }
  std::string sentence = fmt::format("{} is fastest at tile {}{}", best.name(), join_in_prose(tied),
                                     tied.size() > 1 ? " (a tie)" : "");
  for (const Timed* end : {&curve.front(), &curve.back()}) {
    if (end->time.ties(best.time)) continue;
    sentence +=
        fmt::format("; tile {} takes {}{}× as long", *end->tile(), end->time.estimate ? "~" : "",
                    format_number(end->time.median / best.time.median));
  }
  return sentence + ".";
}

void add_tile_curves(Document& document, const MachineResults& machine) {
  std::vector<Timed> all;
  for (const TrainingResult& r : machine.training)
    all.push_back({"an epoch of " + r.workload.label, r.variant, r.epoch});
  for (const ProductResult& r : machine.products)
    all.push_back({r.shape.name(), r.variant, r.time});
  for (const auto& curves : find_curves(
           all, std::mem_fn(&Timed::tile), [](const Timed& t) { return t.subject; },
           std::mem_fn(&Timed::name))) {
    const std::string title = "Tile size: " + curves[0][0].subject;
    std::vector<Series> series;
    std::vector<std::string> sentences;
    for (const std::vector<Timed>& curve : curves) {
      sentences.push_back(tile_sentence(curve));
      series.push_back({curve[0].name(), static_cast<int>(series.size())});
      for (const Timed& t : curve) {
        series.back().points.push_back({*t.tile(), t.time.median});
        series.back().estimates.push_back(t.time.estimate);
      }
    }
    document.blocks.emplace_back(Heading{3, title});
    document.add_sentences(sentences);
    document.blocks.emplace_back(line_chart({"tile", title, machine.name}, count_axis("tile size"),
                                            seconds_axis("time"), series));
  }
}

}  // namespace

void add_curves(Document& document, const MachineResults& machine) {
  add_dimension(
      document, machine,
      {"batch size", [](const TrainingResult& r) { return r.workload.batch_size; },
       [](const TrainingResult& r) { return key_without(r.workload.fields, {"batch_size"}); },
       [](const TrainingResult& r) {
         return fmt::format("{} on {}", r.workload.architecture.name(), dataset_of(r));
       }});
  add_dimension(document, machine,
                {"width", hidden_width,
                 [](const TrainingResult& r) {
                   return key_without(r.workload.fields, {"layers"}) +
                          std::to_string(r.workload.architecture.layers());
                 },
                 [](const TrainingResult& r) {
                   const int hidden = r.workload.architecture.layers() - 1;
                   return fmt::format("{} hidden layer{} on {}, batch {}", hidden,
                                      hidden == 1 ? "" : "s", dataset_of(r), r.workload.batch_size);
                 }});
  add_tile_curves(document, machine);
}

}  // namespace mnisttrain
