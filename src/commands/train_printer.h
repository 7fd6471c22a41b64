#pragma once

#include "src/terminal.h"
#include "support/json.h"

namespace mnisttrain {

// Prints the events of a training run, as JSON or as text.
class TrainPrinter {
 public:
  TrainPrinter(Terminal& terminal, bool json) : terminal_(terminal), json_(json) {}

  void print(const Json& event);

 private:
  void start(const Json& event);
  void epoch(const Json& event);
  void profile();
  void summary(const Json& event);

  Terminal& terminal_;
  bool json_;
  Json start_, last_epoch_;
  std::vector<Json> profile_;
};

}  // namespace mnisttrain
