#include "experiments/report/report.h"

#include <algorithm>
#include <unordered_set>

#include "experiments/report/sections.h"
#include "experiments/rows.h"
#include "support/error.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

std::vector<std::string> lines_in(const Path& file) {
  std::error_code ignored;
  if (!std::filesystem::exists(file, ignored)) return {};
  std::vector<std::string> lines = split(read_file(file, kMaxResultsBytes), '\n');
  std::erase(lines, "");
  return lines;
}

[[noreturn]] void refuse_foreign(const Path& file) {
  refuse("{} is not from a report, and would be replaced; use another --out", file.string());
}

// The rows of the folder's results.jsonl that are not among `lines`. Refuses a folder whose report
// files are not a report's.
std::unordered_set<std::string> rows_beyond(const std::vector<std::string>& lines,
                                            const Path& folder) {
  std::error_code ignored;
  const auto has = [&](const char* name) {
    return std::filesystem::exists(folder / name, ignored);
  };
  for (const char* name : {"results.csv", "report.md", "report.html"}) {
    if (has(name) && !has("results.jsonl") && !has("sweep.json")) refuse_foreign(folder / name);
  }
  const std::unordered_set<std::string_view> known(lines.begin(), lines.end());
  std::unordered_set<std::string> others;
  for (const std::string& line : lines_in(folder / "results.jsonl")) {
    if (known.contains(line)) continue;
    const Json row = parse_json(line);
    if (!is_result(row)) refuse_foreign(folder / "results.jsonl");
    if (std::string plain = json_line(row); !known.contains(plain)) others.insert(std::move(plain));
  }
  return others;
}

}  // namespace

Document make_report(const std::vector<Json>& rows, const std::string& reference) {
  const std::vector<MachineResults> machines = pool(rows);
  Document document{{Heading{1, "What the choice of matmul costs"}}};
  add_answer(document, machines);
  add_backends(document, machines);
  for (const MachineResults& machine : machines) {
    document.blocks.emplace_back(Heading{2, machine.name});
    add_leaderboard(document, machine);
    add_training(document, machine);
    add_curves(document, machine);
    add_products(document, machine, reference);
    add_rooflines(document, machine);
    if (!machine.notes.empty()) document.blocks.emplace_back(Heading{3, "Notes"});
    for (const std::string& note : machine.notes) document.add_sentences({note});
  }
  add_glossary(document);
  return document;
}

void check_report_folder(const Path& folder) { rows_beyond({}, folder); }

void write_report(const std::vector<Json>& rows, const Document& report, const Path& folder) {
  std::vector<std::string> lines(rows.size());
  std::ranges::transform(rows, lines.begin(), json_line);
  const Path results = folder / "results.jsonl";
  // A row may leave results.jsonl only if another file there keeps it, as a sweep's runs files do.
  std::unordered_set<std::string> lost = rows_beyond(lines, folder);
  for (const Path& file : lost.empty() ? std::set<Path>() : row_files(folder)) {
    if (file == results) continue;
    for (const std::string& line : lines_in(file)) {
      if (lost.erase(line) == 0 && !lost.empty()) lost.erase(json_line(parse_json(line)));
    }
  }
  if (!lost.empty()) {
    refuse("{} holds other results, which would be lost\nList its folder too, or use another --out",
           results.string());
  }
  prepare_folder(folder / "charts");
  write_file(results, join(lines, "\n") + '\n');
  write_file(folder / "results.csv", results_csv(rows));
  for (const auto& [name, svg] : report.figure_files()) write_file(folder / name, svg);
  write_file(folder / "report.md", report.markdown());
  write_file(folder / "report.html", report.html());
}

}  // namespace mnisttrain
