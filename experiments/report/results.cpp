#include "experiments/report/results.h"

#include <algorithm>
#include <set>

#include "experiments/rows.h"
#include "experiments/shapes.h"
#include "models/training/events.h"
#include "support/error.h"
#include "support/text.h"
#include "support/timing.h"

namespace mnisttrain {
namespace {

using Rows = std::vector<Json>;

Json pick(const Json& row, std::initializer_list<const char*> names) {
  Json fields = Json::object();
  for (const char* name : names) fields[name] = row.value(name, Json());
  return fields;
}

// Adds the settings that tell results apart. A row from before a setting has its default.
Json with_settings(Json fields, const Json& row, bool of_backend) {
  static const Json defaults = setting_fields(Settings());
  for (const Setting& setting : setting_table()) {
    if (setting.pooled || (setting.group == SettingGroup::kBackend) != of_backend) continue;
    const Json value = row.value(setting.field(), defaults[setting.field()]);
    fields[setting.field()] = value == false || value == "none" ? Json() : value;
  }
  return fields;
}

Json variant_fields(const Json& row) {
  Json fields = with_settings(Json::object(), row, true);
  fields.update(pick(row, {"peer", "source_sha256"}));
  fields["cold"] = row.value("cold", false) ? Json(true) : Json();
  fields["kind"] = row.at("backend").at("kind");
  fields["version"] = row.at("machine").value("mnisttrain", Json());
  fields["compiler"] = row.at("machine").value("compiler", Json());
  return fields;
}

Json workload_fields(const Json& row) {
  Json fields = with_settings(
      pick(row, {"dataset", "data_hash", "test_hash", "train_examples", "test_examples", "layers"}),
      row, false);
  // Only a schedule makes the early epochs depend on how many follow.
  fields["epochs"] =
      fields["schedule"] == "constant" && fields["warmup"] == 0 ? Json() : row.at("epochs");
  return fields;
}

// ", name value" for each of `fields` that is set, and that some of `others` have otherwise.
std::string differences(const Json& fields, const Rows& others,
                        const std::set<std::string>& shown) {
  std::string text;
  for (const auto& field : fields.items()) {
    const Json& value = field.value();
    const auto differs = [&](const Json& other) { return other.at(field.key()) != value; };
    if (value.is_null() || shown.contains(field.key()) || std::ranges::none_of(others, differs))
      continue;
    std::string name = field.key();
    std::ranges::replace(name, '_', ' ');
    if (name == "threads") {
      text += fmt::format(", {} thread{}", plain_text(value), value == 1 ? "" : "s");
    } else {
      text += value == true ? ", " + name : fmt::format(", {} {}", name, plain_text(value));
    }
  }
  return text;
}

Rows distinct(const Rows& rows, Json (*fields_of)(const Json&)) {
  std::set<Json> all;
  for (const Json& row : rows) all.insert(fields_of(row));
  return {all.begin(), all.end()};
}

Variant make_variant(const Json& row, Rows variants) {
  Variant variant{variant_fields(row)};
  variant.arithmetic = plain_text(row.at("backend").value("arithmetic", Json()));
  variant.series = static_cast<int>(std::ranges::find(variants, variant.fields) - variants.begin());
  std::erase_if(variants, [&](const Json& other) {
    return other.at("gemm") != row.at("gemm") || other.at("kind") != variant.fields["kind"];
  });
  variant.label = variant.name() + differences(variant.fields, variants, {"precision"});
  return variant;
}

double within(const Json& value, double low, double high) {
  if (!(value.get<double>() >= low && value.get<double>() <= high))
    refuse("{} is no plausible measurement", json_line(value));
  return value;
}

double positive(const Json& value) { return within(value, 1e-12, 1e12); }

Workload make_workload(const Json& row, Rows workloads) {
  const auto count = [](const Json& value) {
    return static_cast<int>(std::clamp(positive(value), 1.0, 2e9));
  };
  Workload workload{workload_fields(row),
                    "",
                    {},
                    count(row.at("batch_size")),
                    count(row.at("train_examples")),
                    count(row.at("test_examples"))};
  for (const Json& width : row.at("layers")) workload.architecture.widths.push_back(count(width));
  if (workload.architecture.layers() < 1) refuse("it has no layers");
  std::erase_if(workloads,
                [&](const Json& other) { return other.at("dataset") != row.at("dataset"); });
  const bool sizes_differ = std::ranges::any_of(workloads, [&](const Json& other) {
    return other.at("train_examples") != row.at("train_examples");
  });
  const std::string dataset = plain_text(row.at("dataset"));
  const std::string data =
      workload.train_examples == 60000
          ? dataset
          : fmt::format("{} ({} examples)", dataset, format_count(workload.train_examples));
  workload.label = fmt::format(
      "{} on {}, batch {}{}", workload.architecture.name(), data, workload.batch_size,
      differences(workload.fields, workloads,
                  {"layers", "batch_size", "train_examples", sizes_differ ? "data_hash" : ""}));
  return workload;
}

void drop_estimates_if_possible(Rows& rows) {
  const auto is_estimate = [](const Json& row) { return row.at("estimate").get<bool>(); };
  if (!std::ranges::all_of(rows, is_estimate)) std::erase_if(rows, is_estimate);
}

TrainingResult pool_runs(Rows runs, const Rows& workloads, const Rows& variants) {
  drop_estimates_if_possible(runs);
  TrainingResult result{make_workload(runs[0], workloads), make_variant(runs[0], variants)};
  std::vector<double> seconds;
  std::vector<double> shares;
  std::vector<double> to_target;
  for (const Json& run : runs) {
    if (const Json time = run.value("seconds_to_target", Json()); !time.is_null())
      to_target.push_back(positive(time));
    std::vector<double> accuracies;
    for (const Json& epoch : run.at("history")) {
      seconds.push_back(positive(epoch.at("train_seconds")) * result.workload.train_examples /
                        positive(epoch.at("examples")));
      if (const Json share = epoch.value("gemm_share", Json()); !share.is_null())
        shares.push_back(positive(share));
      if (!epoch.at("test_accuracy").is_null())
        accuracies.push_back(within(epoch.at("test_accuracy"), 0, 1));
    }
    if (accuracies.empty()) continue;
    if (!run.at("seed").is_number_integer()) refuse("its seed is no whole number");
    std::vector<double>& longest = result.accuracies[run.at("seed")];
    if (accuracies.size() > longest.size()) longest = accuracies;
  }
  if (seconds.empty()) refuse("its history is empty");
  result.epoch = {median(seconds), quantile(seconds, 0.1), quantile(seconds, 0.9),
                  static_cast<int>(seconds.size()), runs[0].at("estimate")};
  if (!shares.empty()) result.gemm_share = median(shares);
  if (to_target.size() == runs.size()) result.seconds_to_target = median(to_target);
  return result;
}

Shape shape_of(const Json& row) {
  const auto text = [&](const char* name) { return plain_text(row.at(name)); };
  return parse_shapes(fmt::format("{}x{}x{}:{}", text("m"), text("n"), text("k"), text("op")))
      .front();
}

ProductResult pool_products(Rows rows, const Rows& variants) {
  drop_estimates_if_possible(rows);
  const auto column = [&](const char* name) {
    std::vector<double> values;
    for (const Json& row : rows) values.push_back(row.at(name));
    return values;
  };
  ProductResult result{shape_of(rows[0]), make_variant(rows[0], variants)};
  result.time = {positive(median(column("seconds"))),
                 positive(std::ranges::min(column("low_seconds"))),
                 positive(std::ranges::max(column("high_seconds"))),
                 static_cast<int>(within(rows[0].at("samples"), 0, 1e9)), rows[0].at("estimate")};
  for (const char* name :
       {"launch_seconds", "upload_seconds", "download_seconds", "adapter_seconds"}) {
    if (!rows[0].value(name, Json()).is_null())
      result.host_seconds[name] = within(median(column(name)), 0, 1e12);
  }
  for (const char* name : {"resident_seconds", "round_trip_seconds"}) {
    if (rows[0].contains(name)) result.host_seconds[name] = positive(median(column(name)));
  }
  return result;
}

Rows of_event(Rows rows, const char* event) {
  std::erase_if(rows, [&](const Json& row) { return row.at("event") != event; });
  return rows;
}

std::vector<std::string> notes_of(const Rows& rows) {
  std::vector<std::string> notes;
  for (const Rows& same : group_by(of_event(rows, "backend"),
                                   [](const Json& row) { return plain_text(row.at("reason")); })) {
    std::vector<std::string> names;
    for (const Json& row : same) {
      if (std::ranges::count(names, plain_text(row.at("name"))) == 0)
        names.push_back(row.at("name"));
    }
    notes.push_back(
        fmt::format("Unavailable: {} ({}).", join(names), plain_text(same[0].at("reason"))));
  }
  for (const Json& row : of_event(rows, "gemm")) {
    const std::string name = plain_text(row.at("gemm"));
    const Json& facts = row.at("backend");
    for (const std::string& note :
         {row.contains("convention")
              ? fmt::format("{} is read as {}.", name, plain_text(row["convention"]))
              : "",
          facts.contains("no_graph") ? fmt::format("{} runs without a graph, since {}.", name,
                                                   plain_text(facts["no_graph"]))
                                     : "",
          row.contains("padding") ? fmt::format("For {} on {}, {}.", name, shape_of(row).name(),
                                                plain_text(row["padding"]))
                                  : ""}) {
      if (!note.empty() && std::ranges::count(notes, note) == 0) notes.push_back(note);
    }
  }
  for (const Json& failure : of_event(rows, "failure")) {
    const auto made_good = [&](const Json& row) {
      return row.contains("id") && row["id"] == failure.value("attempt", Json());
    };
    const std::string note = fmt::format("Failed: {} ({}).", plain_text(failure.at("what")),
                                         plain_text(failure.at("reason")));
    if (std::ranges::none_of(rows, made_good) && std::ranges::count(notes, note) == 0)
      notes.push_back(note);
  }
  return notes;
}

MachineResults pool_machine(const std::string& name, const Rows& rows) {
  MachineResults machine{.name = name, .notes = notes_of(rows)};
  const Rows runs = of_event(rows, "run");
  machine.checks = of_event(rows, "check");
  std::ranges::copy_if(runs, std::back_inserter(machine.kernel_runs),
                       [](const Json& row) { return row.contains("kernel"); });
  const Rows run_variants = distinct(runs, variant_fields);
  const Rows workloads = distinct(runs, workload_fields);
  for (const Rows& same : group_by(runs, [](const Json& row) {
         return json_line({workload_fields(row), variant_fields(row)});
       })) {
    machine.training.push_back(pool_runs(same, workloads, run_variants));
  }
  const Rows products = of_event(rows, "gemm");
  const Rows product_variants = distinct(products, variant_fields);
  for (const Rows& same : group_by(products, [](const Json& row) {
         return shape_of(row).name() + json_line(variant_fields(row));
       })) {
    machine.products.push_back(pool_products(same, product_variants));
  }
  for (const Rows& same : group_by(of_event(rows, "ceilings"), [](const Json& row) {
         return json_line(variant_fields(row));
       })) {
    DeviceCeilings best{same[0].at("backend").at("device"), {variant_fields(same[0])}, 0, 0};
    for (const Json& row : same) {
      best.gflops = std::max(best.gflops, positive(row.at("gflops")));
      best.gigabytes_per_second =
          std::max(best.gigabytes_per_second, positive(row.at("gigabytes_per_second")));
    }
    machine.ceilings.push_back(best);
  }
  return machine;
}

std::string gpu_of(const Json& row) {
  return row.contains("backend") && row["backend"].at("kind") == "cuda"
             ? plain_text(row["backend"].at("device"))
             : "";
}

}  // namespace

std::string Timing::text() const { return (estimate ? "~" : "") + format_seconds(median); }

std::string Timing::spread() const {
  return samples < 3 ? "" : "±" + format_percent((high - low) / 2 / median);
}

bool Timing::ties(const Timing& other) const {
  const auto reaches = [](const Timing& from, const Timing& to) {
    const auto margin = [](const Timing& t) { return t.samples < 3 || t.estimate ? 0.1 : 0.02; };
    return std::max(from.high, from.median * (1 + margin(from))) >=
           std::min(to.low, to.median * (1 - margin(to)));
  };
  return reaches(*this, other) && reaches(other, *this);
}

std::vector<double> TrainingResult::mean_accuracies() const {
  std::vector<double> means(accuracies.empty() ? 0 : accuracies.begin()->second.size());
  for (const auto& [seed, curve] : accuracies) {
    means.resize(std::min(means.size(), curve.size()));
    for (std::size_t i = 0; i < means.size(); ++i)
      means[i] += curve[i] / static_cast<double>(accuracies.size());
  }
  return means;
}

std::optional<double> TrainingResult::gemm_gflops() const {
  if (!gemm_share) return std::nullopt;
  return workload.architecture.training_flops_per_example() * workload.train_examples /
         (epoch.median * *gemm_share) / 1e9;
}

std::vector<MachineResults> pool(const std::vector<Json>& rows) {
  std::vector<MachineResults> machines;
  try {
    for (const Rows& host : group_by(current_rows(rows), host_of)) {
      // A CPU's results go with its GPU's, unless that model of CPU came with several GPUs.
      std::set<std::string> gpus;
      for (const Json& row : host) gpus.insert(gpu_of(row));
      gpus.erase("");
      const auto gpu = [&](const Json& row) {
        return gpus.size() == 1 ? *gpus.begin() : gpu_of(row);
      };
      for (const Rows& same : group_by(host, gpu)) {
        machines.push_back(pool_machine(
            (gpu(same[0]).empty() ? "" : gpu(same[0]) + " with ") + host_of(same[0]), same));
      }
    }
  } catch (const std::exception& error) {
    refuse("a row of the results is damaged: {}", error.what());
  }
  return machines;
}

std::string key_without(Json fields, const std::vector<std::string>& names) {
  for (const std::string& name : names) fields.erase(name);
  return json_line(fields);
}

}  // namespace mnisttrain
