#include "src/command.h"

#include <algorithm>
#include <array>

#include "support/json.h"
#include "support/text.h"

namespace mnisttrain {

std::string Invocation::take(const std::string& name, const std::string& fallback) {
  const auto node = flags.extract(name);
  if (node && node.mapped().empty()) refuse("--{} takes a value", name);
  return node ? node.mapped() : fallback;
}

Path Invocation::take_output(const std::string& name) {
  Path path = take(name);
  if (path.empty()) return path;
  require_writable(path);
  std::vector<std::string> inputs = operands;
  for (const auto& flag : flags) inputs.push_back(flag.second);
  for (const std::string& input : inputs) {
    if (std::error_code ignored; std::filesystem::equivalent(input, path, ignored))
      refuse("--{} would replace {}, which is an input", name, input);
  }
  return path;
}

BackendChoice Invocation::choose_backends() {
  const std::string list = take("gemm");
  BackendChoice choice;
  choice.settings = parse_settings(flags);
  const BackendOptions options = choice.settings.backend_options();
  if (list.empty() || list == "all") {
    std::map<std::string, std::vector<std::string>> by_reason;
    for (const BackendEntry& entry : registry.entries)
      by_reason[entry.why_unavailable(options)].push_back(entry.name);
    choice.names = by_reason[""];
    by_reason.erase("");
    for (const auto& [reason, names] : by_reason) {
      terminal.notice(fmt::format("Skipping {}: {}", join(names), reason));
    }
  } else if (list == "auto") {
    choice.names = {open_backend(registry, choice.settings).name};
  } else {
    for (const std::string& listed : split(list)) {
      const Backend backend = listed == "auto" ? registry.open_first(registry.ranking, options)
                                               : registry.open(listed, options);
      if (std::ranges::count(choice.names, backend.name) == 0) choice.names.push_back(backend.name);
    }
  }
  for (const auto& flag : flags) {
    const auto takes = [&](const std::string& name) {
      return takes_setting(registry.find(name), flag.first);
    };
    if (!only_permits(flag.first) && std::ranges::none_of(choice.names, takes)) {
      refuse("--{} has no effect on {}; leave it out", flag.first, join(choice.names));
    }
  }
  return choice;
}

Flag flag_for(const Setting& setting) {
  constexpr std::array kHeadings{"Backend", "Model", "Training", "Data", "Files and output"};
  const Json fallback = setting.value(Settings());
  std::string help = setting.help;
  if (!fallback.is_null() && !fallback.is_boolean())
    help += fmt::format(" [{}]", plain_text(fallback));
  return {setting.name, setting.placeholder, help, kHeadings[static_cast<int>(setting.group)]};
}

Flag flag_for(const std::string& setting_name) {
  Flag flag = flag_for(*find_setting(setting_name));
  flag.heading = Flag().heading;
  return flag;
}

std::vector<Flag> with_backend_flags(std::vector<Flag> flags) {
  for (const char* name : {"threads", "device", "precision", "tile", "blas", "json"})
    flags.push_back(flag_for(name));
  return flags;
}

}  // namespace mnisttrain
