#include "src/train_output.h"

#include <algorithm>
#include <map>

#include "models/events.h"
#include "support/table.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

std::string format_loss(double loss) {
  return loss < 1e4 ? fmt::format("{:.4f}", loss) : fmt::format("{:.1e}", loss);
}

std::string largest_other(const std::vector<OperationTime>& profile, double train_seconds) {
  std::map<std::string, double> others;
  for (const OperationTime& operation : profile) {
    if (!operation.shape) others[operation.name] += operation.seconds;
  }
  const auto largest =
      std::ranges::max_element(others, {}, [](const auto& other) { return other.second; });
  return fmt::format("Matmul does not dominate here; the largest other part is {} ({:.0f}%).",
                     largest->first, 100 * largest->second / train_seconds);
}

}  // namespace

TrainOutput::TrainOutput(const Settings& settings, Terminal& terminal)
    : json_(settings.json), target_(settings.target_accuracy), terminal_(terminal) {
  if (!settings.log.empty()) log_.emplace(settings.log);
}

void TrainOutput::start(const Json& event, const Architecture& architecture) {
  if (emit(event)) return;
  const Json& backend = event["backend"];
  std::string where = backend["device"];
  if (const Json& threads = event["threads"]; !threads.is_null()) {
    where += fmt::format(", {} thread{}", threads.get<int>(), threads == 1 ? "" : "s");
  }
  if (backend.contains("simd")) where += ", " + plain_text(backend["simd"]);
  if (backend.contains("arithmetic"))
    where += "\n       it multiplies " + plain_text(backend["arithmetic"]);
  const auto text = [&](const char* field) { return plain_text(event[field]); };
  terminal_.print(fmt::format("gemm   {} in {} on {}", terminal_.styled(Style::kBold, text("gemm")),
                              text("precision"), where));
  terminal_.print(fmt::format("data   {}: {} training and {} test examples ({})", text("dataset"),
                              text("train_examples"), text("test_examples"), text("data_source")));
  terminal_.print(fmt::format("model  {}, {} parameters; {} at {}, batch {}\n", architecture.name(),
                              text("parameters"), text("optimizer"), text("lr"),
                              text("batch_size")));
  terminal_.print(terminal_.styled(
      Style::kDim, "epoch      time   in GEMM  share   GFLOP/s  train loss  test loss  accuracy" +
                       std::string(event["validation_examples"] > 0 ? "  validation" : "")));
}

void TrainOutput::epoch(const EpochResult& result) {
  if (emit(epoch_event(result))) return;
  const Evaluation& test = result.test.value();
  const std::optional<double> gemm = result.gemm_seconds;
  terminal_.print(fmt::format(
      "{:5} {:>9} {:>9} {:>6} {:>9} {:>11} {:>10} {:8.2f}%{}", result.epoch,
      format_seconds(result.train_seconds), gemm ? format_seconds(*gemm) : "-",
      gemm ? fmt::format("{:.0f}%", 100 * *gemm / result.train_seconds) : "-",
      gemm ? format_number(result.flops / *gemm / 1e9) : "-", format_loss(result.train_loss),
      format_loss(test.loss), 100 * test.accuracy,
      result.validation ? fmt::format(" {:10.2f}%", 100 * result.validation->accuracy) : ""));
}

void TrainOutput::profile(const std::vector<OperationTime>& operations, double train_seconds) {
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
  // A GPU's operations are timed in a separate pass, which may be the slower one.
  table.rows.push_back({"", rest >= 0 ? "shuffle and gaps" : "less timing error", "",
                        format_seconds(std::abs(rest)), format_percent(rest / train_seconds), ""});
  if (!json_) terminal_.print("\nThe last epoch:\n" + table.text());
}

void TrainOutput::summary(const Json& event, const std::vector<EpochResult>& epochs,
                          Trainer& trainer) {
  if (emit(event)) return;
  const Json& share = event["gemm_share"];
  const std::string in_gemms =
      share.is_null() ? "with no separate GEMMs to time"
                      : fmt::format("{:.0f}% of it in GEMMs", 100 * share.get<double>());
  const std::string accuracy =
      fmt::format("{:.2f}% test accuracy", 100 * event["test_accuracy"].get<double>());
  terminal_.print(fmt::format("\n{}; the median epoch took {}, {}.",
                              terminal_.styled(Style::kBold, accuracy),
                              format_seconds(event["median_epoch_seconds"]), in_gemms));
  if (target_) {
    terminal_.print(fmt::format(
        "It {} {:g}% {} accuracy in {} of training{}, by epoch {}.",
        epochs.back().reached_target ? "reached" : "did not reach", 100 * *target_,
        epochs.back().validation ? "validation" : "test", format_seconds(event["train_seconds"]),
        epochs.back().resumed ? " since resuming" : "", epochs.back().epoch));
  }
  if (!share.is_null() && share < 0.5)
    terminal_.print(largest_other(trainer.profile(), epochs.back().train_seconds));
  double eval_seconds = 0;
  for (const EpochResult& epoch : epochs) eval_seconds += epoch.eval_seconds();
  terminal_.print(fmt::format("Set-up took {} and evaluation {}, of {} in all.",
                              format_seconds(event["setup_seconds"]), format_seconds(eval_seconds),
                              format_seconds(event["total_seconds"])));
}

bool TrainOutput::emit(const Json& event) {
  if (log_) log_->write(event);
  if (json_) terminal_.print(json_line(event));
  return json_;
}

}  // namespace mnisttrain
