#include <numeric>

#include "data/pictures/contact_sheet.h"
#include "models/checkpoint/inputs.h"
#include "models/checkpoint/resume.h"
#include "models/classify.h"
#include "src/command.h"
#include "src/commands/classes.h"
#include "support/json.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

constexpr int kClassesShown = 3;
constexpr std::size_t kInputsDrawn = 100;

Split examples_of_file(const Path& path, const Checkpoint& checkpoint, ReadOptions options,
                       const Invocation& invocation, std::vector<std::string>& files) {
  options.scale = checkpoint.scale;
  options.header = checkpoint.columns;
  options.pixels_each = checkpoint.height * checkpoint.width;
  options.images_only = true;
  Source source = load_source({.path = path, .read = options}, invocation.terminal.listener(),
                              invocation.places)
                      .splits;
  files.insert(files.end(), source.files.begin(), source.files.end());
  Split split = std::move(source.test_or_only());
  if (split.pixels.empty()) refuse("{} holds labels but no images", path.string());
  split.labels.clear();
  fit_to_model(split, checkpoint, path.string());
  return split;
}

std::string likeliest(const Prediction& prediction, const Checkpoint& checkpoint) {
  std::vector<int> labels(prediction.log_probabilities.size());
  std::iota(labels.begin(), labels.end(), 0);
  std::ranges::stable_sort(labels, std::greater(),
                           [&](int label) { return prediction.log_probabilities[label]; });
  labels.resize(std::min<std::size_t>(labels.size(), kClassesShown));
  std::vector<std::string> parts(labels.size());
  std::ranges::transform(labels, parts.begin(), [&](int label) {
    return fmt::format("{}: {:.1f}%", shown_class(checkpoint, label),
                       100 * prediction.probability(label));
  });
  return join(parts);
}

Json prediction_event(const std::string& input, const Split& split, int example,
                      const Prediction& prediction, const Checkpoint& checkpoint) {
  Json event{{"event", "prediction"},
             {"input", input},
             {"index", example + 1},
             {"id", split.ids.empty() ? Json() : Json(split.ids[example])},
             {"label", label_value(checkpoint, prediction.best)},
             {"class_names", names_value(checkpoint.class_names)}};
  for (int label = 0; label < std::ssize(prediction.log_probabilities); ++label)
    event["probabilities"].push_back(prediction.probability(label));
  return event;
}

Status predict(Invocation& invocation) {
  Terminal& terminal = invocation.terminal;
  const Path out = invocation.take_output("out");
  const Path png = invocation.take_output("png");
  const std::string normalize = invocation.take("normalize");
  const Settings settings = parse_settings(invocation.flags);
  const Checkpoint checkpoint =
      load_model(invocation.operands[0], normalize, terminal.listener(), invocation.model);
  const std::span inputs = std::span(invocation.operands).subspan(1);
  if (settings.data.read != ReadOptions() && std::ranges::all_of(inputs, is_picture)) {
    refuse("--label-column and --transpose have no effect on pictures; leave them out");
  }
  Backend backend = open_backend(invocation.registry, settings);
  invocation.outputs.spare(backend.files());

  std::string csv = "ImageId,Label\n";
  int rows = 0;
  int unusable = 0;
  Split seen{checkpoint.height, checkpoint.width};
  std::vector<Exhibit> exhibits;
  std::vector<std::string> files;
  for (const std::string& input : inputs) {
    Split split;
    bool picture = false;
    try {  // one bad picture among many should not cost the others
      if (std::filesystem::is_directory(input))
        refuse("{0} is a folder; name its files, as in {0}/*.png", input);
      picture = is_picture(input);
      split = picture ? example_of_picture(input, checkpoint, terminal.listener())
                      : examples_of_file(input, checkpoint, settings.data.read, invocation, files);
      if (split.size() == 0)
        refuse("{} is blank, or its ink is too faint to tell from the background", input);
    } catch (const Error& error) {
      if (inputs.size() == 1 || error.status() != Status::kBadInput) throw;
      terminal.error(error.what());
      ++unusable;
      continue;
    }
    classify(checkpoint.state.model, split, backend, terminal.listener(),
             [&](int example, const Prediction& prediction) {
               const std::string label = checkpoint.class_name(prediction.best);
               ++rows;
               const std::string id = picture             ? input
                                      : split.ids.empty() ? std::to_string(rows)
                                                          : split.ids[example];
               csv += fmt::format("{},{}\n", csv_cell(id), csv_cell(label));
               if (exhibits.size() < kInputsDrawn) {
                 const std::string name = picture ? Path(input).filename().string() : id;
                 exhibits.push_back({seen.size(), printable(fmt::format("{}: {}", label, name))});
                 seen.pixels.insert(seen.pixels.end(), split.image(example).begin(),
                                    split.image(example).end());
               }
               if (settings.json) {
                 terminal.event(prediction_event(input, split, example, prediction, checkpoint));
               } else if (out.empty() || picture) {
                 terminal.print(fmt::format(
                     "{}{}: {}  ({})", without_controls(input),
                     picture ? "" : fmt::format(" #{}", example + 1),
                     terminal.styled(Style::kBold, shown_class(checkpoint, prediction.best)),
                     likeliest(prediction, checkpoint)));
               }
             });
  }
  invocation.outputs.spare(files);
  if (!png.empty() && rows > 0) {
    draw_contact_sheet(
        seen, exhibits,
        fmt::format("What the model saw: {} of {} inputs", exhibits.size(), format_count(rows)))
        .write_png(png);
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
                    {"png", "FILE", "Draw the first hundred inputs as the model saw them"},
                    flag_for("normalize"),
                    flag_for("label-column"),
                    flag_for("transpose"),
                    flag_for("gemm"),
                    flag_for("threads"),
                    flag_for("device"),
                    flag_for("json")},
          .examples =
              "  mnisttrain predict model.safetensors seven.png photo.jpg --png seen.png\n"
              "  mnisttrain predict model.safetensors test.csv --out submission.csv",
          .run = predict};
}

}  // namespace mnisttrain
