#pragma once

#include <optional>
#include <vector>

#include "models/trainer.h"
#include "src/log.h"
#include "src/terminal.h"

namespace mnisttrain {

// Sends each event of a training run to the log, and to stdout as JSON or as text.
class TrainOutput {
 public:
  TrainOutput(const Settings& settings, Terminal& terminal);

  void start(const Json& event, const Architecture& architecture);
  void epoch(const EpochResult& result);
  void profile(const std::vector<OperationTime>& operations, double train_seconds);
  void summary(const Json& event, const std::vector<EpochResult>& epochs, Trainer& trainer);

 private:
  bool emit(const Json& event);  // returns whether that was all

  bool json_;
  std::optional<double> target_;
  Terminal& terminal_;
  std::optional<Log> log_;
};

}  // namespace mnisttrain
