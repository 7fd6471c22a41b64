#include "experiments/report/report.h"

#include <algorithm>
#include <set>

#include "experiments/report/sections.h"
#include "experiments/rows.h"
#include "support/error.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

std::string legend(const std::vector<MachineResults>& machines) {
  bool estimates = false;
  for (const MachineResults& machine : machines) {
    for (const TrainingResult& r : machine.training) estimates |= r.epoch.estimate;
    for (const ProductResult& r : machine.products) estimates |= r.time.estimate;
  }
  return std::string(
             "Times are medians, and the spread is half the range from the 10th to the 90th "
             "percentile. Results whose ranges overlap are ties.") +
         (estimates ? " A ~ marks an estimate, scaled up from the part of the work that fitted the "
                      "time budget."
                    : "");
}

}  // namespace

std::string results_csv(const std::vector<Json>& rows) {
  const std::vector<std::string> columns = split(
      "event,host,processor,gemm,threads,tile,precision,estimate,dataset,layers,batch_size,seed,"
      "epochs_done,median_epoch_seconds,gemm_share,test_accuracy,setup_seconds,op,m,n,k,seconds,"
      "gflops,launch_seconds,upload_seconds,download_seconds,id,validation_accuracy,"
      "seconds_to_target,outcome,diagnosis,source_sha256,gemm_seconds,adapter_seconds");
  std::string text = join(columns, ",") + '\n';
  const std::vector<Json> current = current_rows(rows);
  const auto measured = [](const Json& row) {
    return row["event"] == "run" || row["event"] == "gemm";
  };
  std::set<Json>
      listed;  // a user's kernel is in the table by its measurements, or else by its check
  for (const Json& row : current) {
    if (measured(row) && row.contains("kernel")) listed.insert(row["kernel"]);
  }
  for (Json row : current) {
    if (measured(row)) {
      row.update({{"processor", row["backend"].value("device", Json())},
                  {"outcome", row["no_check"] == true ? Json() : "passed"}});
    } else if (!row.contains("outcome") || listed.contains(row["kernel"])) {
      continue;
    }
    row.update({{"host", host_of(row)}, {"gemm", row.value("gemm", row.value("what", Json()))}});
    if (row["event"] == "run") {
      row["epochs_done"] = row["estimate"] == true ? 0 : row["history"].size();
      row["layers"] = Architecture{row["layers"]}.name();
      for (const std::string part : {"gemm", "adapter"}) {
        if (row[part + "_share"].is_number() && row["median_epoch_seconds"].is_number())
          row[part + "_seconds"] =
              row[part + "_share"].get<double>() * row["median_epoch_seconds"].get<double>();
      }
    }
    std::vector<std::string> cells(columns.size());
    std::ranges::transform(columns, cells.begin(), [&](const std::string& column) {
      return csv_cell(plain_text(row.value(column, Json())));
    });
    text += join(cells, ",") + '\n';
  }
  return text;
}

Document make_report(const std::vector<Json>& rows, const std::string& reference) {
  const std::vector<MachineResults> machines = pool(rows);
  Document document{{Heading{1, "What the choice of matmul costs"}}};
  for (const MachineResults& machine : machines) {
    document.blocks.emplace_back(Heading{2, machine.name});
    add_leaderboard(document, machine);
    add_training(document, machine);
    add_curves(document, machine);
    add_products(document, machine, reference);
    add_rooflines(document, machine);
    for (const std::string& note : machine.notes) document.add_sentences({note});
  }
  document.add_sentences({legend(machines)});
  return document;
}

void check_report_folder(const Path& folder) {
  std::error_code ignored;
  const auto has = [&](const char* name) {
    return std::filesystem::exists(folder / name, ignored);
  };
  for (const std::string& line : has("results.jsonl")
                                     ? split(read_file(folder / "results.jsonl", 1 << 30), '\n')
                                     : std::vector<std::string>()) {
    if (line.empty() || is_result(parse_json(line))) continue;
    refuse("{} is not from a report, and would be replaced; use another --out",
           (folder / "results.jsonl").string());
  }
  for (const char* name : {"results.csv", "report.md", "report.html"}) {
    if (has(name) && !has("results.jsonl") && !has("sweep.json")) {
      refuse("{} is not from a report, and would be replaced; use another --out",
             (folder / name).string());
    }
  }
}

void write_report(const std::vector<Json>& rows, const Document& report, const Path& folder) {
  check_report_folder(folder);
  std::vector<std::string> lines(rows.size());
  std::ranges::transform(rows, lines.begin(), json_line);
  const Path results = folder / "results.jsonl";
  // A sweep's folder also has the rows in its runs files, and another shard may just have added
  // some.
  if (std::filesystem::exists(results) && !std::filesystem::exists(folder / "sweep.json")) {
    const std::set<std::string> kept(lines.begin(), lines.end());
    for (const std::string& line : split(read_file(results, 1 << 30), '\n')) {
      const Json row = parse_json(line);
      if (row.is_discarded() || kept.contains(json_line(row))) continue;
      refuse(
          "{} holds other results, which would be lost\nList its folder too, or use another --out",
          results.string());
    }
  }
  prepare_folder(folder / "charts");
  write_file(results, join(lines, "\n") + '\n');
  write_file(folder / "results.csv", results_csv(rows));
  for (const auto& [name, svg] : report.figure_files()) write_file(folder / name, svg);
  write_file(folder / "report.md", report.markdown());
  write_file(folder / "report.html", report.html());
}

}  // namespace mnisttrain
