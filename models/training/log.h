#pragma once

#include "support/files.h"
#include "support/json.h"

namespace mnisttrain {

// The file of --log. Runs are appended, so no earlier one is lost. A .jsonl file gets every event,
// and a .csv file a row an epoch.
class Log {
 public:
  explicit Log(const Path& path);
  void write(const Json& event);

 private:
  std::vector<std::string> columns_;  // of a CSV log
  LineFile file_;
  Json run_;  // the start event, which a CSV row quotes from
};

}  // namespace mnisttrain
