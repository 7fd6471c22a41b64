// What logged and printed a run before run_training and TrainPrinter did.
#pragma once

#include "models/training/events.h"
#include "models/training/log.h"
#include "src/commands/train_printer.h"

namespace mnisttrain {

class TrainOutput {
 public:
  TrainOutput(const Settings& settings, Terminal& terminal) : printer_(terminal, settings.json) {
    if (!settings.log.empty()) log_.emplace(settings.log);
  }

  void start(const Json& event, const Architecture& /*architecture*/) { emit(event); }
  void epoch(const EpochResult& result) { emit(epoch_event(result)); }

  void profile(const std::vector<OperationTime>& operations, double train_seconds) {
    for (const OperationTime& operation : operations) emit(profile_event(operation, train_seconds));
  }

  void summary(Json event, const std::vector<EpochResult>& epochs, Trainer& trainer) {
    event.update(largest_other_fields(trainer, event, epochs.back().train_seconds));
    emit(event);
  }

 private:
  void emit(const Json& event) {
    if (log_) log_->write(event);
    printer_.print(event);
  }

  TrainPrinter printer_;
  std::optional<Log> log_;
};

}  // namespace mnisttrain
