#include <numeric>

#include "data/pictures/prepare.h"
#include "models/checkpoint/resume.h"
#include "models/classify.h"
#include "src/command.h"
#include "support/json.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

constexpr int kClassesShown = 3;

// Empty if the picture is blank.
Split example_of_picture(const Path& path, const Checkpoint& checkpoint) {
  if (checkpoint.height == 1)
    refuse("{} is a picture, and the model takes rows of {} values", path.string(),
           checkpoint.width);
  // These sets fill the frame, where MNIST leaves a margin.
  const bool fills = checkpoint.run &&
                     (checkpoint.run->dataset == "fashion" || checkpoint.run->dataset == "kmnist");
  auto pixels = prepare_picture(read_picture(path), checkpoint.height, checkpoint.width,
                                fills ? 1 : kMnistFill);
  return {checkpoint.height, checkpoint.width,
          std::move(pixels).value_or(std::vector<std::uint8_t>())};
}

Split examples_of_file(const Path& path, const Checkpoint& checkpoint, const Settings& settings,
                       const Listener& listener) {
  Split split = std::move(
      load_source({.path = path, .read = settings.data.read}, listener).splits.test_or_only());
  if (split.pixels.empty()) refuse("{} holds labels but no images", path.string());
  split.labels.clear();
  fit_to_model(split, checkpoint, path.string());
  return split;
}

std::string likeliest(const Prediction& prediction, int first_label) {
  std::vector<int> labels(prediction.log_probabilities.size());
  std::iota(labels.begin(), labels.end(), 0);
  std::ranges::stable_sort(labels, std::greater(),
                           [&](int label) { return prediction.log_probabilities[label]; });
  labels.resize(std::min<std::size_t>(labels.size(), kClassesShown));
  std::vector<std::string> parts(labels.size());
  std::ranges::transform(labels, parts.begin(), [&](int label) {
    return fmt::format("{}: {:.1f}%", label + first_label, 100 * prediction.probability(label));
  });
  return join(parts);
}

Json prediction_event(const std::string& input, int example, const Prediction& prediction,
                      int first_label) {
  Json event{{"event", "prediction"},
             {"input", input},
             {"index", example + 1},
             {"label", prediction.best + first_label}};
  for (int label = 0; label < std::ssize(prediction.log_probabilities); ++label)
    event["probabilities"].push_back(prediction.probability(label));
  return event;
}

Status predict(Invocation& invocation) {
  Terminal& terminal = invocation.terminal;
  const Path out = invocation.take_output("out");
  const Settings settings = parse_settings(invocation.flags);
  const Checkpoint checkpoint = load_checkpoint(invocation.operands[0]);
  const std::span inputs = std::span(invocation.operands).subspan(1);
  if (settings.data.read != ReadOptions() && std::ranges::all_of(inputs, is_picture)) {
    refuse("--label-column and --transpose have no effect on pictures; leave them out");
  }
  Backend backend = open_backend(invocation.registry, settings);

  std::string csv = "ImageId,Label\n";
  int rows = 0;
  int unusable = 0;
  for (const std::string& input : inputs) {
    Split split;
    bool picture = false;
    try {  // one bad picture among many should not cost the others
      if (std::filesystem::is_directory(input))
        refuse("{0} is a folder; name its files, as in {0}/*.png", input);
      picture = is_picture(input);
      split = picture ? example_of_picture(input, checkpoint)
                      : examples_of_file(input, checkpoint, settings, terminal.listener());
      if (split.size() == 0)
        refuse("{} is blank, or its background is too uneven; crop it to the digit", input);
    } catch (const Error& error) {
      if (inputs.size() == 1 || error.status() != Status::kBadInput) throw;
      terminal.error(error.what());
      ++unusable;
      continue;
    }
    classify(
        checkpoint.state.model, split, backend, terminal.listener(),
        [&](int example, const Prediction& prediction) {
          const int label = prediction.best + checkpoint.first_label;
          ++rows;
          csv += fmt::format("{},{}\n", picture ? csv_cell(input) : std::to_string(rows), label);
          if (settings.json) {
            terminal.print(
                json_line(prediction_event(input, example, prediction, checkpoint.first_label)));
          } else if (out.empty() || picture) {
            terminal.print(fmt::format("{}{}: {}  ({})", input,
                                       picture ? "" : fmt::format(" #{}", example + 1),
                                       terminal.styled(Style::kBold, std::to_string(label)),
                                       likeliest(prediction, checkpoint.first_label)));
          }
        });
  }
  if (!out.empty() && rows > 0) {
    write_file(out, csv);
    terminal.notice(fmt::format("Wrote {} predictions to {}", format_count(rows), out.string()));
  }
  if (unusable > 0) refuse("{} of the {} inputs could not be used", unusable, inputs.size());
  return Status::kDone;
}

}  // namespace

Command predict_command() {
  return {.name = "predict",
          .summary = "Classify pictures, or the examples of a file",
          .operands = {"MODEL_AND_INPUTS", "A checkpoint, then PNG or JPEG pictures or data files",
                       2, 1 << 20},
          .flags = {{"out", "FILE.csv", "Write the classes as Kaggle's ImageId,Label table"},
                    flag_for("label-column"),
                    flag_for("transpose"),
                    flag_for("gemm"),
                    flag_for("threads"),
                    flag_for("device"),
                    flag_for("json")},
          .examples =
              "  mnisttrain predict model.safetensors seven.png photo.jpg\n"
              "  mnisttrain predict model.safetensors test.csv --out submission.csv",
          .run = predict};
}

}  // namespace mnisttrain
