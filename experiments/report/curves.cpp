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

constexpr std::size_t kMostCharts = 8;  // along one setting

using Results = std::vector<const TrainingResult*>;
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

// For each chart its curves, each of one variant, with at least two results in order of `x`. The
// curve that ends in the least `seconds` comes first.
template <class Result>
auto find_curves(Document& document, const std::string& setting, const std::vector<Result>& all,
                 const auto& x, const auto& seconds, const auto& chart_key, const auto& curve_key) {
  std::vector<const Result*> results = pointers_to(all);
  std::erase_if(results, [&](const Result* r) { return !x(*r); });
  std::vector<std::vector<std::vector<const Result*>>> charts;
  for (const auto& chart : group_by(results, [&](const Result* r) { return chart_key(*r); })) {
    auto curves = group_by(chart, [&](const Result* r) { return curve_key(*r); });
    std::erase_if(curves, [](const auto& curve) { return curve.size() < 2; });
    for (auto& curve : curves)
      std::ranges::sort(curve, {}, [&](const Result* r) { return *x(*r); });
    std::ranges::stable_sort(curves, {}, [&](const auto& curve) { return seconds(*curve.back()); });
    if (!curves.empty()) charts.push_back(curves);
  }
  if (charts.size() > kMostCharts) {
    document.add_sentences({fmt::format(
        "Of {} of time against {}, the first {} are drawn below; results.csv has them all.",
        counted(charts.size(), "comparison"), setting, kMostCharts)});
    charts.resize(kMostCharts);
  }
  return charts;
}

std::vector<Series> series_of(const std::vector<Results>& curves, const Measure& x,
                              const Measure& y) {
  std::vector<Series> all;
  int style = 0;
  for (const Results& curve : curves) {
    Series series{curve[0]->variant.label, style++};
    for (const TrainingResult* r : curve) {
      if (y(*r)) series.add({*x(*r), *y(*r)}, r->epoch.estimate);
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
  const auto variant = [](const TrainingResult& r) { return r.variant.series; };
  const auto seconds = [](const TrainingResult& r) { return r.epoch.median; };
  for (const auto& all :
       find_curves(document, d.name, machine.training, d.value, seconds, d.rest, variant)) {
    const std::string subject = fmt::format("against {}: {}", d.name, d.title(*all[0][0]));
    ChartTitle title{"speed", "Speed " + subject, machine.name};
    const std::vector<Results> curves = few_lines(all, title);
    const Measure rate = [](const TrainingResult& r) {
      return r.workload.train_examples / r.epoch.median;
    };
    const std::vector<Series> shares = series_of(curves, d.value, &TrainingResult::gemm_share);
    std::vector<std::string> sentences(shares.size());
    std::ranges::transform(shares, sentences.begin(),
                           [&](const Series& s) { return dominance_sentence(s, d.name); });
    document.blocks.emplace_back(Heading{3, title.title, !shares.empty()});
    document.add_sentences(sentences);
    document.blocks.emplace_back(line_chart(title, count_axis(d.name),
                                            count_axis("examples a second"),
                                            series_of(curves, d.value, rate)));
    if (shares.empty()) continue;
    document.blocks.emplace_back(line_chart({"share", "GEMM share " + subject, title.subtitle},
                                            count_axis(d.name),
                                            percent_axis("share of the epoch in GEMMs"), shares));
  }
}

// A training epoch or a product, as tile curves need them.
struct Timed {
  std::string subject;
  const Variant* variant;
  Timing time;

  std::optional<double> tile() const {
    const Json& size = variant->fields["tile"];
    return size.is_number() && size > 0 ? std::optional<double>(size) : std::nullopt;
  }
  std::string name() const { return label_without(*variant, "tile"); }
};

std::string tile_sentence(const std::vector<const Timed*>& curve) {
  const Timed& best = *std::ranges::min(curve, {}, [](const Timed* t) { return t->time.median; });
  std::vector<std::string> rivals;
  bool noisy = false;
  for (const Timed* t : curve) {
    if (t->time.ties(best.time)) rivals.push_back(fmt::format("{}", *t->tile()));
    noisy |= t->time.why_unranked(best.time) == Timing::kTooNoisy;
  }
  std::string sentence = fmt::format("{} is fastest at tile {}{}", best.name(), name_some(rivals),
                                     rivals.size() == 1 ? ""
                                     : noisy            ? " (too noisy to rank)"
                                                        : " (a tie)");
  for (const Timed* end : {curve.front(), curve.back()}) {
    if (!end->time.ties(best.time))
      sentence +=
          fmt::format("; tile {} takes {} as long", *end->tile(), end->time.times(best.time));
  }
  return sentence + ".";
}

void add_tile_curves(Document& document, const MachineResults& machine) {
  std::vector<Timed> all;
  for (const TrainingResult& r : machine.training)
    all.push_back({"an epoch of " + r.workload.label, &r.variant, r.epoch});
  for (const ProductResult& r : machine.products)
    all.push_back({r.shape.name(), &r.variant, r.time});
  for (const auto& curves : find_curves(
           document, "tile size", all, std::mem_fn(&Timed::tile),
           [](const Timed& t) { return t.time.median; }, [](const Timed& t) { return t.subject; },
           std::mem_fn(&Timed::name))) {
    ChartTitle title{"tile", "Tile size: " + curves[0][0]->subject, machine.name};
    std::vector<Series> series;
    std::vector<std::string> sentences;
    for (const std::vector<const Timed*>& curve : few_lines(curves, title)) {
      sentences.push_back(tile_sentence(curve));
      series.push_back({curve[0]->name(), static_cast<int>(series.size())});
      for (const Timed* t : curve)
        series.back().add({*t->tile(), t->time.median}, t->time.estimate);
    }
    document.blocks.emplace_back(Heading{3, title.title});
    document.add_sentences(sentences);
    document.blocks.emplace_back(
        line_chart(title, count_axis("tile size"), seconds_axis("time"), series));
  }
}

}  // namespace

void add_curves(Document& document, const MachineResults& machine) {
  add_dimension(
      document, machine,
      {"batch size", [](const TrainingResult& r) { return r.workload.batch_size; },
       [](const TrainingResult& r) { return key_without(r.workload.fields, {"batch_size"}); },
       [](const TrainingResult& r) {
         return replace_all(r.workload.label, fmt::format(", batch {}", r.workload.batch_size), "");
       }});
  add_dimension(document, machine,
                {"width", hidden_width,
                 [](const TrainingResult& r) {
                   return key_without(r.workload.fields, {"layers"}) +
                          std::to_string(r.workload.architecture.layers());
                 },
                 [](const TrainingResult& r) {
                   const Architecture& model = r.workload.architecture;
                   return counted(model.layers() - 1, "hidden layer") +
                          r.workload.label.substr(model.name().size());
                 }});
  add_tile_curves(document, machine);
}

}  // namespace mnisttrain
