#include <cmath>
#include <optional>

#include "experiments/configs.h"
#include "models/config.h"
#include "models/events.h"
#include "models/resume.h"
#include "models/weight_images.h"
#include "src/background_load.h"
#include "src/command.h"
#include "src/interrupt.h"
#include "src/train_output.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

struct Start {
  Settings settings;
  std::optional<Checkpoint> checkpoint;  // of --resume or --init
};

// Flags come before the config file, and that before a checkpoint.
Start gather_start(Invocation& invocation) {
  const std::string config = invocation.take("config");
  SettingTexts given = invocation.flags;
  if (!config.empty()) {
    const Json table = read_config(config);
    if (table.contains("grid") || table.contains("repeats"))
      refuse("{0} is a sweep's config; run `mnisttrain sweep {0} --out DIR`", config);
    given = overriding(given, settings_in(table, config));
  }
  Start start;
  if (given.contains("resume")) {
    start.checkpoint = load_checkpoint(given["resume"]);
    given = resumed_settings(given, *start.checkpoint, invocation.registry,
                             invocation.terminal.listener());
  } else if (given.contains("init")) {
    start.checkpoint = load_checkpoint(given["init"]);
    start.checkpoint->state = {start.checkpoint->state.model};
    given = settings_for_weights(given, *start.checkpoint);
  }
  start.settings = parse_settings(given);
  return start;
}

Dataset load_data(const Start& start, const Listener& listener) {
  const Settings& settings = start.settings;
  Dataset data = load_dataset(settings.data, listener);
  if (settings.no_shuffle && data.train.sorted_by_class()) {
    listener.notice(
        "Warning: the training examples are sorted by class, so with --no-shuffle each class "
        "overwrites the one before");
  }
  if (const std::optional<Checkpoint>& checkpoint = start.checkpoint) {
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

std::string explain_auto(const Backend& chosen, const Registry& registry, const Settings& settings,
                         const Dataset& data) {
  std::string text = "--gemm auto chose " + chosen.name;
  for (const BackendEntry& entry : registry.entries) {
    if (entry.fusion != nullptr && entry.device == chosen.device->kind() &&
        find_obstacle(*entry.fusion, settings, data).empty()) {
      text += fmt::format("; this model also fits --gemm {}: {}", entry.name, entry.idea);
    }
  }
  return text;
}

// Saves and draws after each epoch, and saves when interrupted.
std::vector<EpochResult> train_epochs(const Settings& settings, const Dataset& data,
                                      Trainer& trainer, TrainOutput& output,
                                      const Listener& listener) {
  const Checkpoint blank = settings.save.empty()
                               ? Checkpoint()
                               : describe_run(settings, data, trainer.steps_per_epoch());
  const auto save = [&] {
    Checkpoint checkpoint = blank;
    checkpoint.state = trainer.state();
    save_checkpoint(settings.save, std::move(checkpoint));
  };
  const auto draw = [&] {
    const TrainingState state = trainer.state();
    write_weight_images(state.model, data.train.width, data.train.first_label,
                        settings.dump_weights,
                        fmt::format("-epoch{:03}", state.step / trainer.steps_per_epoch()));
  };

  if (!settings.save.empty()) allow_time_to_save();
  if (!settings.dump_weights.empty() && settings.resume.empty()) draw();
  std::vector<EpochResult> epochs;
  try {
    while (!trainer.finished()) {
      stop_if_interrupted();
      epochs.push_back(trainer.train_epoch(listener));
      if (!settings.save.empty()) save();
      output.epoch(epochs.back());
      if (!settings.dump_weights.empty()) draw();
    }
  } catch (const Error& error) {
    if (error.status() != Status::kInterrupted || settings.save.empty()) throw;
    save();
    fail(Status::kInterrupted, "interrupted; continue with --resume {0} --save {0}", settings.save);
  }
  return epochs;
}

Status train(Invocation& invocation) {
  const Stopwatch stopwatch;
  Start start = gather_start(invocation);
  const Settings& settings = start.settings;
  const Listener listener = invocation.terminal.listener();
  if (!settings.save.empty()) require_checkpoint_path(settings.save);
  BackgroundLoad loading([&](const Listener& l) { return load_data(start, l); }, listener);
  Backend backend = open_backend(invocation.registry, settings);
  if (settings.profile && backend.fusion != nullptr)
    refuse("--profile has no effect on {}, whose step has no separate parts", backend.name);
  if (!settings.dump_weights.empty()) prepare_folder(settings.dump_weights);
  TrainOutput output(settings, invocation.terminal);

  const Dataset data = loading.get();
  Trainer trainer(settings, data, backend, start.checkpoint ? &start.checkpoint->state : nullptr);
  start.checkpoint.reset();
  if (trainer.finished()) {
    listener.notice(fmt::format("{} has done its {} epoch{} already; to train on, {}",
                                settings.resume, settings.epochs, settings.epochs == 1 ? "" : "s",
                                settings.schedule == "constant" && settings.warmup == 0
                                    ? "raise --epochs"
                                    : "start a new run with --init"));
    return Status::kDone;
  }
  const double setup_seconds = stopwatch.seconds();
  if (settings.gemm == "auto")
    listener.notice(explain_auto(backend, invocation.registry, settings, data));
  if (!settings.resume.empty() && settings.save.empty())
    listener.notice("Without --save, what follows is not kept");

  const Json event = start_event(settings, data, backend);
  output.start(event, trainer.architecture());
  const std::vector<EpochResult> epochs = train_epochs(settings, data, trainer, output, listener);
  if (epochs.back().train_loss > 10 * std::log(data.classes + 1)) {
    listener.notice("Warning: the loss is far above that of guessing; try a lower --lr");
  }
  if (settings.profile) output.profile(trainer.profile(), epochs.back().train_seconds);
  output.summary(summary_event(event, epochs, setup_seconds, stopwatch.seconds()), epochs, trainer);
  return Status::kDone;
}

}  // namespace

Command train_command() {
  std::vector<Flag> flags;
  for (const Setting& setting : setting_table()) flags.push_back(flag_for(setting));
  flags.push_back({"config", "FILE",
                   "A TOML file, or the recipe fast99, simard or deep; flags override it",
                   "Training"});
  return {.name = "train",
          .summary = "Train a model; the default command",
          .flags = flags,
          .examples =
              "  mnisttrain --gemm cuda_tiled --epochs 5\n"
              "  mnisttrain --gemm blocked --hidden 512,256 --optimizer adamw --schedule cosine\n"
              "  mnisttrain --config fast99\n"
              "  mnisttrain --model linear --dump-weights pictures\n"
              "  mnisttrain --dataset fashion --log runs.csv --save fashion.safetensors\n"
              "  mnisttrain --data train.csv --test-data test.csv",
          .run = train};
}

}  // namespace mnisttrain
