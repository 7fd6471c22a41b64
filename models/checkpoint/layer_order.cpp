#include "models/checkpoint/layer_order.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "models/model.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

// With zeros before its numbers, so that fc2 comes before fc10.
std::string sort_key(const std::string& name) {
  std::string key, digits;
  for (const char c : name + '.') {
    if (c >= '0' && c <= '9') {
      digits += c;
    } else {
      key += (digits.empty() ? "" : fmt::format("{:0>20}", digits)) + c;
      digits.clear();
    }
  }
  return key;
}

std::vector<std::string> layers_by_name(const TensorFile& file) {
  std::vector<std::string> layers;
  for (const auto& [name, tensor] : file.tensors) {
    if (name.starts_with("optimizer.")) continue;
    const std::string layer = name.substr(0, name.rfind('.') + 1);
    if (name == layer + "bias" && file.tensors.contains(layer + "weight")) continue;
    if (name != layer + "weight" || tensor.shape.size() != 2) {
      refuse("its tensor '{}' of shape [{}] is not from a Linear layer", printable(name),
             fmt::join(tensor.shape, ", "));
    }
    layers.push_back(layer);
  }
  if (layers.empty()) refuse("it holds no layers");
  if (layers.size() > kMaxLayers) refuse("it is over the limit of {} layers", kMaxLayers);
  std::ranges::stable_sort(layers, {}, sort_key);
  return layers;
}

}  // namespace

// A layer leads from one width to another, so the model is a path that uses each layer once.
// Hierholzer's algorithm finds it, and trying the layers by name gives the first such path.
std::vector<std::string> layers_in_order(const TensorFile& file) {
  std::vector<std::string> layers = layers_by_name(file), unused = layers, path;
  const auto outputs = [&](const std::string& l) { return file.tensors.at(l + "weight").shape[0]; };
  const auto inputs = [&](const std::string& l) { return file.tensors.at(l + "weight").shape[1]; };
  const auto walk = [&](const auto& self, std::int64_t width) -> void {
    for (auto next = unused.begin();
         (next = std::ranges::find(unused, width, inputs)) != unused.end();) {
      const std::string layer = *next;
      unused.erase(next);
      self(self, outputs(layer));
      path.insert(path.begin(), layer);
    }
  };
  const auto first = std::ranges::find_if(layers, [&](const std::string& layer) {
    return std::ranges::count(layers, inputs(layer), inputs) >
           std::ranges::count(layers, inputs(layer), outputs);
  });
  walk(walk, inputs(first != layers.end() ? *first : layers[0]));
  if (unused.empty()) layers = path;

  // Neighbouring numbers in an nn.Sequential leave no place for an activation.
  const auto number = [](const std::string& l) {
    return parse_number<unsigned>(l.substr(0, l.size() - 1));
  };
  for (std::size_t i = 1; i < layers.size(); ++i) {
    const std::optional<unsigned> before = number(layers[i - 1]);
    if (before && number(layers[i]) == *before + 1)
      refuse("it has no ReLU between its layers {} and {}", *before, *before + 1);
  }
  return layers;
}

}  // namespace mnisttrain
