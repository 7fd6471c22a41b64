#include "experiments/report/report.h"

#include <algorithm>
#include <unordered_set>

#include "experiments/report/grades.h"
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
  const auto graded =
      std::ranges::find_if(machines, [](const MachineResults& m) { return !m.hand_ins.empty(); });
  const auto curved =
      graded == machines.end() ? std::ranges::find_if(machines, is_about_curves) : machines.end();
  if (graded != machines.end()) add_leaderboard(document, *graded);
  if (curved != machines.end()) add_curves(document, *curved);
  if (document.blocks.size() > 1)
    document.blocks.emplace_back(Heading{3, "The fastest and the slowest"});
  add_answer(document, machines);
  add_backends(document, machines);
  for (auto place = machines.begin(); place != machines.end(); ++place) {
    const MachineResults& machine = *place;
    document.blocks.emplace_back(Heading{2, machine.name});
    if (place != graded) add_leaderboard(document, machine);
    add_verdicts(document, machine);
    add_training(document, machine);
    if (place != curved) add_curves(document, machine);
    add_products(document, machine, reference);
    add_rooflines(document, machine);
    if (!machine.notes.empty()) document.blocks.emplace_back(Heading{3, "Notes"});
    for (const std::string& note : machine.notes) document.add_sentences({note});
  }
  add_progress(document, rows);
  add_glossary(document);
  return document;
}

Document summarise_bench(const std::vector<Json>& rows, const std::string& reference) {
  Document document;
  for (const MachineResults& machine : pool(rows)) {
    add_products(document, machine, reference);
    if (!machine.notes.empty())
      document.blocks.emplace_back(Paragraph{join(machine.notes, "\n"), true});
  }
  std::erase_if(document.blocks,
                [](const auto& block) { return std::holds_alternative<Heading>(block); });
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
  write_grades(rows, folder);
}

}  // namespace mnisttrain
