#include "models/training/run.h"

#include <cmath>
#include <optional>

#include "kernels/own/adapter.h"
#include "models/checkpoint/inputs.h"
#include "models/checkpoint/resume.h"
#include "models/settings/backend_choice.h"
#include "models/training/background_load.h"
#include "models/training/events.h"
#include "models/training/log.h"
#include "models/training/product_check.h"
#include "models/weight_images.h"
#include "support/outputs.h"
#include "support/text.h"
#include "support/timing.h"

namespace mnisttrain {
namespace {

struct Start {
  Settings settings;
  std::optional<Checkpoint> checkpoint;  // of --resume or --init
};

Start gather_start(SettingTexts given, const Registry& registry, const Listener& listener) {
  Start start;
  if (given.contains("resume")) {
    start.checkpoint = load_checkpoint(given["resume"]);
    given = resumed_settings(given, *start.checkpoint, registry, listener);
  } else if (given.contains("init")) {
    start.checkpoint =
        load_model(given["init"], given.contains("normalize") ? given["normalize"] : "", listener);
    start.checkpoint->state = {start.checkpoint->state.model};
    given = settings_for_weights(given, *start.checkpoint);
  }
  start.settings = parse_settings(given);
  return start;
}

Dataset load_data(const Start& start, const Listener& listener) {
  const Settings& settings = start.settings;
  DataRequest request = settings.data;
  if (!settings.resume.empty()) request.read.scale = start.checkpoint.value().scale;
  Dataset data = load_dataset(request, listener);
  if (settings.no_shuffle && data.train.sorted_by_class()) {
    listener.notice(
        "Warning: the training examples are sorted by class, so with --no-shuffle each class "
        "overwrites the one before");
  }
  if (const std::optional<Checkpoint>& checkpoint = start.checkpoint) {
    // Classes that the model knows by name keep their outputs. Other names start afresh.
    if (!checkpoint->class_names.empty() && !data.train.class_names.empty() &&
        std::ranges::all_of(data.train.class_names, [&](const std::string& name) {
          return std::ranges::count(checkpoint->class_names, name) > 0;
        })) {
      for (Split* split : {&data.train, &data.test, &data.validation})
        split->match_classes(checkpoint->class_names);
    }
    if (!settings.resume.empty() && data.train.hash() != checkpoint->run.value().data_hash) {
      refuse(
          "{} is not the data that {} was trained on ({})\nTo train its weights on other data, use "
          "--init",
          data.source, settings.resume, printable(checkpoint->run.value().dataset));
    }
    fit_to_model(data.train, *checkpoint, data.source);
    fit_to_model(data.test, *checkpoint, data.source);
    if (data.validation.size() > 0) fit_to_model(data.validation, *checkpoint, data.source);
    data.classes = checkpoint->state.model.architecture.classes();
  }
  return data;
}

// --save may go on with the file of --resume, whose run it holds.
Outputs outputs_of(const Settings& settings) {
  Outputs outputs;
  outputs.add("log", settings.log);
  outputs.add("dump-weights", settings.dump_weights, "*epoch*.png");
  outputs.spare({settings.resume});
  outputs.add("save", settings.save);
  outputs.spare({settings.init, settings.data.path, settings.data.test_path, settings.gemm,
                 settings.options.blas});
  return outputs;
}

// Saves and draws after each epoch, and saves when interrupted.
std::vector<EpochResult> train_epochs(const Settings& settings, const Dataset& data,
                                      Trainer& trainer, const std::function<Checkpoint()>& snapshot,
                                      const Listener& listener) {
  WeightDump dump(settings.dump_weights, data.train.width, data.train.first_label);
  const auto draw = [&] {
    const TrainingState state = trainer.state();
    dump.add(state.model, static_cast<int>(state.step / trainer.steps_per_epoch()));
  };

  if (!settings.dump_weights.empty() && settings.resume.empty()) draw();
  std::vector<EpochResult> epochs;
  try {
    while (!trainer.finished()) {
      listener.may_stop();
      epochs.push_back(trainer.train_epoch(listener));
      if (!settings.save.empty()) save_checkpoint(settings.save, snapshot());
      listener.event(epoch_event(epochs.back()));
      if (!settings.dump_weights.empty()) draw();
    }
  } catch (const Error& error) {
    if (error.status() != Status::kInterrupted || settings.save.empty()) throw;
    save_checkpoint(settings.save, snapshot());
    fail(Status::kInterrupted, "interrupted; continue with --resume {0} --save {0}", settings.save);
  }
  return epochs;
}

}  // namespace

void run_training(const SettingTexts& given, const Registry& registry, const Listener& caller,
                  Checkpoint* result) {
  const Stopwatch stopwatch;
  Start start = gather_start(given, registry, caller);
  const Settings& settings = start.settings;
  const Outputs outputs = outputs_of(settings);
  if (!settings.save.empty()) require_checkpoint_path(settings.save);
  if (settings.gemm != "auto")
    registry.find(settings.gemm);  // which may set a variable, so before any thread
  BackgroundLoad loading([&](const Listener& l) { return load_data(start, l); }, caller);
  Backend backend = open_backend(registry, settings);
  if (settings.profile) backend.require_layered("take --profile");
  if (!settings.dump_weights.empty()) prepare_folder(settings.dump_weights);
  Listener listener = caller;
  if (!settings.log.empty()) {
    listener.event = [&, log = std::make_shared<Log>(settings.log)](const Json& event) {
      log->write(event);
      caller.event(event);
    };
  }

  const Dataset data = loading.get();
  outputs.spare(data.files);
  const ProductCheck check(settings, data, backend, 1);
  const TrainingState* state = start.checkpoint ? &start.checkpoint->state : nullptr;
  Trainer trainer(settings, data, backend, state);
  std::optional<Checkpoint> blank;  // made when first needed, since it hashes the data
  const auto snapshot = [&] {
    if (!blank) blank = describe_run(settings, data, trainer.steps_per_epoch());
    Checkpoint checkpoint = *blank;
    checkpoint.state = trainer.state();
    return checkpoint;
  };
  if (trainer.finished()) {
    listener.notice(
        trainer.reached_target()
            ? fmt::format("{} has reached its target already; to train on, raise --target-accuracy",
                          settings.resume)
            : fmt::format("{} has done its {} epoch{} already; to train on, {}", settings.resume,
                          settings.epochs, settings.epochs == 1 ? "" : "s",
                          settings.schedule == "constant" && settings.warmup == 0
                              ? "raise --epochs"
                              : "start a new run with --init"));
    if (result != nullptr) *result = snapshot();
    return;
  }
  const double setup_seconds = stopwatch.seconds();
  if (settings.gemm == "auto") listener.notice(explain_auto(backend, registry, settings, data));
  if (!settings.resume.empty() && settings.save.empty())
    listener.notice("Without --save, what follows is not kept");
  if (const std::string note = padding_note(
          *backend.gemm, trainer.architecture().products(settings.step_shape(data).batch_size));
      !note.empty())
    listener.notice("In each step, " + note);

  const Json first = start_event(settings, data, backend);
  listener.event(first);
  std::vector<EpochResult> epochs;
  check.around([&] { epochs = train_epochs(settings, data, trainer, snapshot, listener); },
               listener, state);
  if (epochs.back().train_loss > 10 * std::log(data.classes + 1)) {
    listener.notice("Warning: the loss is far above that of guessing; try a lower --lr");
  }
  for (const OperationTime& operation :
       settings.profile ? trainer.profile() : std::vector<OperationTime>())
    listener.event(profile_event(operation, epochs.back().train_seconds));
  Json summary = summary_event(first, epochs, setup_seconds, stopwatch.seconds());
  summary.update(largest_other_fields(trainer, summary, epochs.back().train_seconds));
  listener.event(summary);
  if (result != nullptr) *result = snapshot();
}

}  // namespace mnisttrain
