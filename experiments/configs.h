// The files of experiments/configs/ are compiled in, so that the program has them wherever it is.
#pragma once

#include <string>
#include <vector>

#include "models/settings/settings.h"
#include "support/json.h"

namespace mnisttrain {

std::vector<std::string> ready_config_names();

// As read_toml, of a file or else of the ready config with that name, such as "fast99".
Json read_config(const std::string& file_or_name);

// The flags of `train`, with the settings of its "config" under them.
SettingTexts with_config(SettingTexts flags);

}  // namespace mnisttrain
