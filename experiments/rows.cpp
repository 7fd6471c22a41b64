#include "experiments/rows.h"

#include <set>

#include "support/error.h"
#include "support/machine.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

constexpr std::size_t kMaxFileBytes = std::size_t{1} << 30;

std::set<Path> row_files(const Path& folder) {
  std::error_code error;
  const std::filesystem::directory_iterator entries(folder, error);
  if (error) refuse("cannot read the folder {}: {}", folder.string(), error.message());
  std::set<Path> files;
  for (const auto& entry : entries) {
    if (entry.path().extension() == ".jsonl" && entry.is_regular_file()) files.insert(entry.path());
  }
  return files;
}

}  // namespace

Json new_row(const std::string& event) {
  return {{"event", event}, {"schema", kResultsSchema}, {"machine", describe_machine()}};
}

Json unavailable_row(const std::string& name, const std::string& reason) {
  Json row = new_row("backend");
  row.update({{"name", name}, {"available", false}, {"reason", reason}});
  return row;
}

Json failure_row(const std::string& what, const std::string& reason) {
  Json row = new_row("failure");
  row.update({{"what", what}, {"reason", split(reason, '\n').front()}});
  return row;
}

bool is_result(const Json& row) {
  const std::set<Json> events{"run", "gemm", "ceilings", "failure", "backend", "check"};
  return row.contains("schema") && row.contains("machine") &&
         events.contains(row.value("event", Json()));
}

std::string host_of(const Json& row) {
  const std::string cores = plain_text(row.at("machine").at("cores"));
  return fmt::format("{}, {} core{}", plain_text(row.at("machine").at("cpu")), cores,
                     cores == "1" ? "" : "s");
}

std::vector<Json> current_rows(std::vector<Json> rows) {
  const auto key = [](const Json& row) {
    return json_line({row.at("machine").value("cpu", Json()), row.value("kernel", Json())});
  };
  std::map<std::string, Json> latest;
  for (const Json& row : rows) {
    if (row.at("event") != "check") continue;
    Json& known = latest[key(row)];
    if (known.is_null() || known.value("checked_at", Json()) <= row.value("checked_at", Json()))
      known = row;
  }
  std::erase_if(rows, [&](const Json& row) {
    const auto check = row.contains("kernel") ? latest.find(key(row)) : latest.end();
    if (check == latest.end()) return false;
    if (row.at("event") == "check") return row != check->second;
    return check->second.value("outcome", Json()) != "passed" ||
           check->second.value("version", Json()) != row.value("version", Json());
  });
  return rows;
}

std::vector<Json> read_rows(const std::vector<Path>& folders, const Listener& listener) {
  std::vector<Json> rows;
  std::set<std::string> seen;
  for (const Path& folder : folders) {
    for (const Path& file : row_files(folder)) {
      int number = 0;
      for (const std::string& line : split(read_file(file, kMaxFileBytes), '\n')) {
        ++number;
        if (line.empty()) continue;
        Json row = parse_json(line);
        if (row.is_discarded())
          listener.notice(
              fmt::format("Skipping line {} of {}: it is not whole JSON", number, file.string()));
        if (!is_result(row)) continue;
        if (row["schema"] != kResultsSchema) {
          refuse(
              "{} line {} has results of schema {}, and this version reads {}; use a newer "
              "mnisttrain",
              file.string(), number, plain_text(row["schema"]), kResultsSchema);
        }
        if (seen.insert(json_line(row)).second) rows.push_back(std::move(row));
      }
    }
  }
  return rows;
}

}  // namespace mnisttrain
