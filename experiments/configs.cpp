#include "experiments/configs.h"

#include "experiments/ready_configs.h"
#include "models/settings/config.h"
#include "support/text.h"

namespace mnisttrain {

std::vector<std::string> ready_config_names() {
  std::vector<std::string> names;
  for (const ReadyConfig& config : kReadyConfigs) names.emplace_back(config.name);
  return names;
}

Json read_config(const std::string& file_or_name) {
  const Path path = file_or_name;
  // A folder does not hide a name, since a sweep's results are often called after its config.
  std::error_code ignored;
  if (path.has_parent_path() ||
      (std::filesystem::exists(path, ignored) && !std::filesystem::is_directory(path, ignored)))
    return read_toml(path);
  for (const ReadyConfig& config : kReadyConfigs) {
    if (config.name == file_or_name) return parse_toml(config.text, path);
  }
  refuse("'{}' is neither a file nor a ready config\nThose are: {}", file_or_name,
         join(ready_config_names()));
}

SettingTexts with_config(SettingTexts flags) {
  const auto config = flags.extract("config");
  if (!config) return flags;
  const Json table = read_config(config.mapped());
  if (table.contains("grid") || table.contains("repeats"))
    refuse("{0} is a sweep's config; run `mnisttrain sweep {0} --out DIR`", config.mapped());
  return overriding(flags, settings_in(table, config.mapped()));
}

}  // namespace mnisttrain
