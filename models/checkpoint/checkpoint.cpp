#include "models/checkpoint/checkpoint.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "models/checkpoint/safetensors.h"
#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

constexpr int kFormatVersion = 1;
constexpr const char* kVersionKey = "mnisttrain_format";

// One of a state's flat arrays, and how its tensors are named around a parameter's name.
struct Part {
  std::vector<float>& (*of)(TrainingState&);
  const char* prefix;
  const char* suffix;
};

std::vector<float>& values(TrainingState& state) { return state.model.values; }
std::vector<float>& first_moments(TrainingState& state) { return state.first_moments; }
std::vector<float>& second_moments(TrainingState& state) { return state.second_moments; }

// The optimizer's names are torch.optim's.
std::vector<Part> parts_of(const std::optional<RunRecord>& run) {
  if (!run) return {{values, "", ""}};
  if (!parse_settings(run->settings).adamw())
    return {{values, "", ""}, {first_moments, "optimizer.", ".momentum_buffer"}};
  return {{values, "", ""},
          {first_moments, "optimizer.", ".exp_avg"},
          {second_moments, "optimizer.", ".exp_avg_sq"}};
}

// In blocks, or a wide layer would miss the cache on every cell.
void copy_cells(Operand from, Matrix to) {
  constexpr int kBlock = 32;
  for (int first = 0; first < to.cols; first += kBlock) {
    for (int i = 0; i < to.rows; ++i) {
      for (int j = first; j < std::min(first + kBlock, to.cols); ++j) to(i, j) = from(i, j);
    }
  }
}

// From here on, messages follow the file's name.

// Such as "0." and "2.", in the order of their numbers, which may skip Flatten and Dropout layers.
std::vector<std::string> layer_names(const TensorFile& file) {
  std::map<std::pair<std::string, int>, std::string> layers;
  for (const auto& [name, tensor] : file.tensors) {
    if (name.starts_with("optimizer.")) continue;
    const std::string layer = name.substr(0, name.rfind('.') + 1);
    if (name == layer + "bias" && file.tensors.contains(layer + "weight")) continue;
    if (name != layer + "weight" || tensor.shape.size() != 2) {
      refuse("its tensor '{}' of shape [{}] is not from a Linear layer", printable(name),
             fmt::join(tensor.shape, ", "));
    }
    const std::string stem = layer.substr(0, layer.size() - 1);
    const std::size_t digits = stem.find_last_not_of("0123456789") + 1;
    layers[{stem.substr(0, digits), parse_number<int>(stem.substr(digits)).value_or(0)}] = layer;
  }
  if (layers.empty()) refuse("it holds no layers");
  if (layers.size() > kMaxLayers) refuse("it is over the limit of {} layers", kMaxLayers);
  if (layers.begin()->first.first != layers.rbegin()->first.first) {
    refuse("its layers are not numbered, as nn.Sequential's are, so their order is unknown");
  }
  std::vector<std::string> names;
  for (const auto& [key, name] : layers) {
    if (key.first.empty() && key.second > 0 && layers.contains({"", key.second - 1})) {
      refuse("it has no ReLU between its layers {} and {}", key.second - 1, key.second);
    }
    names.push_back(name);
  }
  return names;
}

Architecture architecture_of(const TensorFile& file, const std::vector<std::string>& layers) {
  Architecture architecture;
  for (const std::string& layer : layers) {
    const std::vector<std::int64_t>& shape = file.tensors.at(layer + "weight").shape;
    if (std::ranges::min(shape) < 1 || std::ranges::max(shape) > kMaxWidth)
      refuse("its layer widths are not from 1 to {}", kMaxWidth);
    if (architecture.widths.empty()) architecture.widths.push_back(static_cast<int>(shape[1]));
    if (shape[1] != architecture.classes()) {
      refuse("'{}weight' takes {} inputs, but the layer before gives {}", printable(layer),
             shape[1], architecture.classes());
    }
    architecture.widths.push_back(static_cast<int>(shape[0]));
  }
  if (architecture.classes() > kMaxClasses)
    refuse("it is over the limit of {} classes", kMaxClasses);
  return architecture;
}

const float* tensor_values(const TensorFile& file, const std::string& name,
                           const std::vector<std::int64_t>& shape) {
  const auto found = file.tensors.find(name);
  if (found == file.tensors.end() || found->second.shape != shape) {
    refuse("it has no tensor '{}' of shape [{}]", printable(name), fmt::join(shape, ", "));
  }
  if (!std::ranges::all_of(found->second.values, [](float x) { return std::isfinite(x); }))
    refuse("'{}' holds NaN or infinity", printable(name));
  return found->second.values.data();
}

void read_metadata(const std::map<std::string, std::string>& metadata, Checkpoint& checkpoint) {
  const auto text = [&](const std::string& key) {
    if (!metadata.contains(key)) refuse("its metadata lacks '{}'", key);
    return metadata.at(key);
  };
  const auto number = [&](const std::string& key, std::int64_t low, std::int64_t high) {
    const std::optional<std::int64_t> value = parse_number<std::int64_t>(text(key));
    if (!value || *value < low || *value > high)
      refuse("its metadata has '{}' for {}", printable(text(key)), key);
    return *value;
  };
  if (const std::int64_t version = number(kVersionKey, 1, INT32_MAX); version > kFormatVersion) {
    refuse("its format version is {}, and this mnisttrain reads up to {}; use a newer one", version,
           kFormatVersion);
  }
  checkpoint.state.step = number("step", 0, INT64_MAX);
  checkpoint.height = static_cast<int>(number("image_height", 1, kMaxPixels));
  checkpoint.width = static_cast<int>(number("image_width", 1, kMaxPixels / checkpoint.height));
  checkpoint.first_label = static_cast<int>(number("first_label", 0, kMaxClasses));
  RunRecord run{{},
                text("dataset"),
                text("data_hash"),
                static_cast<int>(number("steps_per_epoch", 1, INT32_MAX))};
  const auto settings = parse_json<nlohmann::json>(text("settings"));
  if (!settings.is_object() || !std::all_of(settings.begin(), settings.end(),
                                            [](const auto& value) { return value.is_string(); })) {
    refuse("its settings are damaged");
  }
  settings.get_to(run.settings);
  // A file from elsewhere must not be able to load a library, or to name files to write.
  std::erase_if(run.settings, [](const auto& setting) {
    return find_setting(setting.first) != nullptr && !is_stored(*find_setting(setting.first));
  });
  checkpoint.run = run;
}

Checkpoint from_tensors(const TensorFile& file) {
  Checkpoint checkpoint{};
  if (file.metadata.contains(kVersionKey)) read_metadata(file.metadata, checkpoint);
  const std::vector<std::string> layers = layer_names(file);
  const Architecture architecture = checkpoint.state.model.architecture =
      architecture_of(file, layers);
  if (!checkpoint.run) {
    Split shape;
    shape.set_flat_shape(architecture.inputs());
    checkpoint.height = shape.height;
    checkpoint.width = shape.width;
  }
  if (checkpoint.height * checkpoint.width != architecture.inputs())
    refuse("its image size does not fit its first layer");

  for (const Part& part : parts_of(checkpoint.run)) {
    std::vector<float>& flat = part.of(checkpoint.state);
    flat.resize(architecture.floats());
    for (int l = 0; l < architecture.layers(); ++l) {
      const Matrix w = architecture.weights(flat.data(), l);
      const auto name = [&](const char* kind) {
        return part.prefix + layers[l] + kind + part.suffix;
      };
      copy_cells(transpose({tensor_values(file, name("weight"), {w.cols, w.rows}), w.cols, w.rows,
                            w.rows}),
                 w);
      if (!checkpoint.run && !file.tensors.contains(name("bias"))) continue;  // Linear(bias=False)
      std::copy_n(tensor_values(file, name("bias"), {w.cols}), w.cols,
                  architecture.bias(flat.data(), l));
    }
  }
  return checkpoint;
}

}  // namespace

Checkpoint describe_run(const Settings& settings, const Dataset& data, int steps_per_epoch) {
  // So that the same data is found from another folder, and after a first run's fallback.
  Settings stored = settings;
  for (std::string* path : {&stored.data.path, &stored.data.test_path}) {
    if (!path->empty()) *path = std::filesystem::absolute(*path).lexically_normal();
  }
  if (stored.data.path.empty() && std::ranges::count(dataset_names(), data.name) > 0)
    stored.data.name = data.name;
  return {{},
          data.train.height,
          data.train.width,
          data.train.first_label,
          RunRecord{stored_texts(stored), data.name, data.train.hash(), steps_per_epoch}};
}

void require_checkpoint_path(const Path& path) {
  require_writable(path);
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored) &&
      !std::filesystem::is_empty(path, ignored) &&
      read_start(path, 1 << 16).find(kVersionKey) == std::string::npos) {
    refuse("--save would replace {}, which is no checkpoint of ours; name another file",
           path.string());
  }
}

void save_checkpoint(const Path& path, Checkpoint checkpoint) {
  const Architecture& architecture = checkpoint.state.model.architecture;
  TensorFile file{.metadata = {{"format", "pt"}}};
  for (const Part& part : parts_of(checkpoint.run)) {
    const std::vector<float> flat = std::move(part.of(checkpoint.state));
    for (int l = 0; l < architecture.layers(); ++l) {
      const Operand w = architecture.weights(flat.data(), l);
      const float* bias = architecture.bias(flat.data(), l);
      const auto name = [&](const char* kind) {
        return fmt::format("{}{}.{}{}", part.prefix, 2 * l, kind, part.suffix);
      };
      Tensor& weight = file.tensors[name("weight")] = {
          {w.cols, w.rows}, std::vector<float>(static_cast<std::size_t>(w.rows) * w.cols)};
      copy_cells(transpose(w), {weight.values.data(), w.cols, w.rows});
      file.tensors[name("bias")] = {{w.cols}, {bias, bias + w.cols}};
    }
  }
  if (const std::optional<RunRecord>& run = checkpoint.run) {
    const std::int64_t epochs_done = checkpoint.state.step / run->steps_per_epoch;
    const Json generator{{"algorithm", "splitmix64"},
                         {"seed", parse_settings(run->settings).seed},
                         {"epoch", epochs_done + 1}};
    file.metadata.insert({{kVersionKey, std::to_string(kFormatVersion)},
                          {"settings", json_line(run->settings)},
                          {"epoch", std::to_string(epochs_done)},
                          {"step", std::to_string(checkpoint.state.step)},
                          {"steps_per_epoch", std::to_string(run->steps_per_epoch)},
                          {"generator", json_line(generator)},
                          {"dataset", run->dataset},
                          {"data_hash", run->data_hash},
                          {"image_height", std::to_string(checkpoint.height)},
                          {"image_width", std::to_string(checkpoint.width)},
                          {"first_label", std::to_string(checkpoint.first_label)}});
  }
  write_safetensors(path, file);
}

Checkpoint load_checkpoint(const Path& path) {
  const TensorFile file = read_safetensors(path);
  try {
    return from_tensors(file);
  } catch (const Error& error) {
    refuse("cannot use {}: {}", path.string(), error.what());
  }
}

}  // namespace mnisttrain
