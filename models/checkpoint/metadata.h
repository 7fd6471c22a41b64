// All that a checkpoint holds beside its tensors, as the texts of a safetensors file's metadata.
#pragma once

#include "models/checkpoint/checkpoint.h"

namespace mnisttrain {

inline constexpr const char* kVersionKey = "mnisttrain_format";

using Metadata = std::map<std::string, std::string>;

Metadata metadata_of(const Checkpoint& checkpoint);

// Its messages follow the file's name.
void read_metadata(const Metadata& metadata, Checkpoint& checkpoint);

}  // namespace mnisttrain
