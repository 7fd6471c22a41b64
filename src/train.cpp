#include <optional>

#include "models/config.h"
#include "models/events.h"
#include "models/weight_images.h"
#include "src/command.h"
#include "src/interrupt.h"
#include "src/log.h"
#include "support/table.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

// Sends each event to the log, and to stdout as JSON or as text.
class Output {
 public:
  Output(const Settings& settings, Terminal& terminal) : json_(settings.json), terminal_(terminal) {
    if (!settings.log.empty()) log_.emplace(settings.log);
  }

  void start(const Json& event, const Architecture& architecture) {
    if (emit(event)) return;
    const Json& backend = event["backend"];
    std::string where = backend["device"];
    if (const Json& threads = event["threads"]; !threads.is_null()) {
      where += fmt::format(", {} thread{}", threads.get<int>(), threads == 1 ? "" : "s");
    }
    if (backend.contains("simd")) where += ", " + plain_text(backend["simd"]);
    const auto text = [&](const char* field) { return plain_text(event[field]); };
    terminal_.print(
        fmt::format("gemm   {} on {}", terminal_.styled(Style::kBold, text("gemm")), where));
    terminal_.print(fmt::format("data   {}: {} training and {} test examples ({})", text("dataset"),
                                text("train_examples"), text("test_examples"),
                                text("data_source")));
    terminal_.print(fmt::format("model  {}, {} parameters; {} at {}, batch {}\n",
                                architecture.name(), text("parameters"), text("optimizer"),
                                text("lr"), text("batch_size")));
    terminal_.print(terminal_.styled(
        Style::kDim,
        "epoch      time   in GEMM  share   GFLOP/s  train loss  test loss  accuracy"));
  }

  void epoch(const EpochResult& r) {
    if (emit(epoch_event(r))) return;
    const Evaluation& test = r.test.value();
    terminal_.print(fmt::format(
        "{:5} {:>9} {:>9} {:5.0f}% {:>9} {:11.4f} {:10.4f} {:8.2f}%", r.epoch,
        format_seconds(r.train_seconds), format_seconds(r.gemm_seconds),
        100 * r.gemm_seconds / r.train_seconds, format_number(r.flops / r.gemm_seconds / 1e9),
        r.train_loss, test.loss, 100 * test.accuracy));
  }

  void profile(const std::vector<OperationTime>& operations, double train_seconds) {
    Table table{{"layer", "operation", "shape", ">time", ">share", ">GFLOP/s"}};
    double rest = train_seconds;
    for (const OperationTime& o : operations) {
      emit(profile_event(o, train_seconds));
      table.rows.push_back({o.layer > 0 ? std::to_string(o.layer) : "", o.name,
                            o.shape ? o.shape->name() : "", format_seconds(o.seconds),
                            format_percent(o.seconds / train_seconds),
                            o.shape ? format_number(o.flops / o.seconds / 1e9) : ""});
      rest -= o.seconds;
    }
    // A GPU's operations are timed apart, and may overlap more, or less, when they run together.
    table.rows.push_back({"", rest >= 0 ? "shuffle and gaps" : "less overlap", "",
                          format_seconds(std::abs(rest)), format_percent(rest / train_seconds),
                          ""});
    if (!json_) terminal_.print("\nThe last epoch:\n" + table.text());
  }

  void summary(const Json& event, const std::vector<EpochResult>& epochs, Trainer& trainer) {
    if (emit(event)) return;
    const double share = event["gemm_share"];
    const std::string accuracy =
        fmt::format("{:.2f}% test accuracy", 100 * event["test_accuracy"].get<double>());
    terminal_.print(fmt::format("\n{}; the median epoch took {}, {:.0f}% of it in GEMMs.",
                                terminal_.styled(Style::kBold, accuracy),
                                format_seconds(event["median_epoch_seconds"]), 100 * share));
    if (share < 0.5) terminal_.print(largest_other(trainer.profile(), epochs.back().train_seconds));
    double eval_seconds = 0;
    for (const EpochResult& epoch : epochs) eval_seconds += epoch.test.value().seconds;
    terminal_.print(fmt::format(
        "Set-up took {} and evaluation {}, of {} in all.", format_seconds(event["setup_seconds"]),
        format_seconds(eval_seconds), format_seconds(event["total_seconds"])));
  }

 private:
  // Returns whether that was all.
  bool emit(const Json& event) {
    if (log_) log_->write(event);
    if (json_) terminal_.print(json_line(event));
    return json_;
  }

  static std::string largest_other(const std::vector<OperationTime>& profile,
                                   double train_seconds) {
    std::map<std::string, double> others;
    for (const OperationTime& operation : profile) {
      if (!operation.shape) others[operation.name] += operation.seconds;
    }
    const auto largest =
        std::ranges::max_element(others, {}, [](const auto& other) { return other.second; });
    return fmt::format("Matmul does not dominate here; the largest other part is {} ({:.0f}%).",
                       largest->first, 100 * largest->second / train_seconds);
  }

  bool json_;
  Terminal& terminal_;
  std::optional<Log> log_;
};

Settings gather_settings(Invocation& invocation) {
  if (const std::string config = invocation.take("config"); !config.empty()) {
    invocation.flags.merge(settings_in(read_toml(config), config));  // flags win
  }
  return parse_settings(invocation.flags);
}

Status train(Invocation& invocation) {
  const Stopwatch stopwatch;
  const Settings settings = gather_settings(invocation);
  const Listener listener = invocation.terminal.listener();
  Backend backend = open_backend(invocation.registry, settings);
  if (settings.gemm == "auto") listener.notice(fmt::format("--gemm auto chose {}", backend.name));
  Output output(settings, invocation.terminal);
  if (!settings.dump_weights.empty()) prepare_folder(settings.dump_weights);

  const Dataset data = load_dataset(settings.data, listener);
  Trainer trainer(settings, data, backend);
  const double setup_seconds = stopwatch.seconds();
  const auto dump_weights = [&](int epoch) {
    if (settings.dump_weights.empty()) return;
    write_weight_images(trainer.state().model, data.train.width, settings.dump_weights,
                        fmt::format("-epoch{:03}", epoch));
  };

  const Json start = start_event(settings, data, backend);
  output.start(start, trainer.architecture());
  dump_weights(0);
  std::vector<EpochResult> epochs;
  while (!trainer.finished()) {
    stop_if_interrupted();
    epochs.push_back(trainer.train_epoch(listener));
    output.epoch(epochs.back());
    dump_weights(epochs.back().epoch);
  }
  if (settings.profile) output.profile(trainer.profile(), epochs.back().train_seconds);
  output.summary(summary_event(start, epochs, setup_seconds, stopwatch.seconds()), epochs, trainer);
  return Status::kDone;
}

}  // namespace

Command train_command() {
  std::vector<Flag> flags;
  for (const Setting& setting : setting_table()) flags.push_back(flag_for(setting));
  flags.push_back(
      {"config", "FILE", "Read settings from a TOML file; flags override it", "Training"});
  return {.name = "train",
          .summary = "Train a model; the default command",
          .flags = flags,
          .examples =
              "  mnisttrain --gemm cuda_tiled --epochs 5\n"
              "  mnisttrain --gemm blocked --hidden 512,256 --optimizer adamw --schedule cosine\n"
              "  mnisttrain --model linear --dump-weights pictures\n"
              "  mnisttrain --dataset fashion --log runs.csv",
          .run = train};
}

}  // namespace mnisttrain
