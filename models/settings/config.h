#pragma once

#include <string>

#include "models/settings/settings.h"
#include "support/files.h"
#include "support/json.h"

namespace mnisttrain {

// A TOML file as JSON, its keys spelt as flags are: batch_size becomes batch-size.
Json read_toml(const Path& path);
Json parse_toml(const std::string& text, const Path& path);  // which names it in messages

// The settings in a table of `read_toml`. Refuses other keys, naming `origin`.
SettingTexts settings_in(const Json& table, const std::string& origin);

// Flags over a config's settings, of which those go that the flags leave without effect.
SettingTexts overriding(SettingTexts flags, const SettingTexts& config);

}  // namespace mnisttrain
