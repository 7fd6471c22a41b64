#include "models/settings/config.h"

#include <toml.hpp>

#include <algorithm>
#include <sstream>

#include "support/error.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

constexpr std::size_t kMaxConfigBytes = 1 << 20;

// toml11 recurses for each bracket and each dot of a key, so thousands would overflow the stack.
void limit_nesting(const std::string& text, const Path& path) {
  constexpr int kMaxBrackets = 256;
  constexpr int kMaxDotsInLine = 1024;
  bool deep = std::ranges::count(text, '[') + std::ranges::count(text, '{') > kMaxBrackets;
  for (const std::string& line : split(text, '\n'))
    deep |= std::ranges::count(line, '.') > kMaxDotsInLine;
  if (deep) {
    refuse("{} is over the limit of {} brackets, or {} dots in a line", path.string(), kMaxBrackets,
           kMaxDotsInLine);
  }
}

// toml11 reads past its buffer on a string that is not.
bool is_utf8_text(const std::string& text) {
  return text.find('\0') == std::string::npos && parse_json(json_line(text)) == text;
}

// toml11's report opens with "[error] toml::function: cause" and quotes lines as " 3 | text".
std::string summarise(const std::string& report) {
  const std::vector<std::string> lines = split(report, '\n');
  std::string cause = lines.front().substr(lines.front().find(' ') + 1);
  if (cause.starts_with("toml::")) cause.erase(0, cause.find(' ') + 1);
  std::optional<int> last_quoted;
  for (const std::string& line : lines) {
    if (const auto number = parse_number<int>(split(line, '|').front())) last_quoted = number;
  }
  return last_quoted ? fmt::format("line {}: {}", *last_quoted, cause) : cause;
}

Json convert(const toml::value& value, const Path& path) {
  if (value.is_boolean()) return value.as_boolean();
  if (value.is_integer()) {
#if TOML11_VERSION_MAJOR < 4  // which changes a number past 63 bits, where later ones refuse it
    if (value.as_integer() == INT64_MAX || value.as_integer() == INT64_MIN) {
      const toml::source_location at = value.location();
      return replace_all(at.line_str().substr(at.column() - 1, at.region()), "_", "");
    }
#endif
    return value.as_integer();
  }
  if (value.is_floating()) return value.as_floating();
  if (value.is_string()) return toml::get<std::string>(value);
  if (value.is_array()) {
    Json items = Json::array();
    for (const toml::value& item : value.as_array()) items.push_back(convert(item, path));
    return items;
  }
  if (!value.is_table())
    refuse("{}: no setting takes a date or time; put text in quotes", path.string());
  Json table = Json::object();
  for (const auto& [key, item] : value.as_table()) {
    std::string name = key;
    std::ranges::replace(name, '_', '-');
    if (table.contains(name)) refuse("{} sets '{}' twice", path.string(), name);
    table[name] = convert(item, path);
  }
  return table;
}

}  // namespace

Json read_toml(const Path& path) { return parse_toml(read_file(path, kMaxConfigBytes), path); }

Json parse_toml(const std::string& text, const Path& path) {
  if (!is_utf8_text(text)) refuse("{} is not UTF-8 text, as TOML must be", path.string());
  limit_nesting(text, path);
  std::istringstream stream(text + '\n');
  try {
    return convert(toml::parse(stream, path.string()), path);
  } catch (const toml::exception& error) {
    refuse("{} is not valid TOML: {}", path.string(), summarise(error.what()));
  }
}

SettingTexts settings_in(const Json& table, const std::string& origin) {
  SettingTexts texts;
  for (const auto& [name, value] : table.items()) {
    const Setting* setting = find_setting(name);
    if (setting == nullptr) {
      refuse("{}: unknown setting '{}'\nThe keys are the flags of `mnisttrain train --help-all`",
             origin, name);
    }
    texts[name] = plain_text(value);
    try {
      Settings scratch;
      setting->parse(scratch, texts[name]);
    } catch (const Error& expected) {
      refuse("{}: {} takes {}, not '{}'", origin, name, expected.what(), texts[name]);
    }
  }
  return texts;
}

SettingTexts overriding(SettingTexts flags, const SettingTexts& config) {
  SettingTexts all = flags;
  all.insert(config.begin(), config.end());
  const SettingTexts alone = without_voided(config), together = without_voided(all);
  for (const auto& setting : config) {
    if (together.contains(setting.first) || !alone.contains(setting.first)) flags.insert(setting);
  }
  return flags;
}

}  // namespace mnisttrain
