#include "models/training/log.h"

#include <fstream>

#include "support/error.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

constexpr std::string_view kFirstColumns =
    "gemm,dataset,layers,batch_size,seed,epoch,train_seconds,gemm_seconds,gemm_share,gemm_gflops,"
    "eval_seconds,train_loss,train_accuracy,test_loss,test_accuracy";

// Empty for JSON Lines. A CSV log that was begun with only the first columns stays that way.
// Refuses to append to a file that holds something else.
std::vector<std::string> columns_of(const Path& path) {
  const std::string extension = lowercase(path.extension().string());
  if (extension != ".csv" && extension != ".jsonl") {
    refuse("--log takes a file whose name ends in .csv or .jsonl, not '{}'", path.string());
  }
  const bool csv = extension == ".csv";
  const std::string header =
      csv ? fmt::format("{},precision,validation_loss,validation_accuracy", kFirstColumns) : "";
  std::error_code ignored;
  if (std::string line;
      std::filesystem::is_regular_file(path, ignored) && std::getline(std::ifstream(path), line)) {
    if (csv && trim(line).ends_with(kFirstColumns)) return split(kFirstColumns);
    if (csv ? !trim(line).ends_with(header) : !line.starts_with('{')) {
      refuse("{} holds something other than a log of this program; name another file",
             path.string());
    }
  }
  return csv ? split(header) : std::vector<std::string>();
}

}  // namespace

Log::Log(const Path& path) : columns_(columns_of(path)), file_(path) {
  if (!columns_.empty() && file_.empty()) file_.append(join(columns_, ","));
}

void Log::write(const Json& event) {
  if (columns_.empty()) return file_.append(json_line(event));
  if (event.at("event") == "start") run_ = event;
  if (columns_.back() == "test_accuracy" && run_.at("precision") != "fp32")
    refuse("the --log file has no column for the precision; name a new file");
  if (event.at("event") != "epoch") return;
  std::vector<std::string> cells;
  for (const std::string& column : columns_) {
    const Json& value = event.contains(column) ? event.at(column) : run_.at(column);
    cells.push_back(csv_cell(plain_text(value)));
  }
  file_.append(join(cells, ","));
}

}  // namespace mnisttrain
