#pragma once

#include <vector>

#include "src/terminal.h"
#include "support/files.h"

namespace mnisttrain {

// Writes the report on the results in `folders` into `out`, and prints it, or its rows.
void report(const std::vector<Path>& folders, const Path& out, bool json, Terminal& terminal);

}  // namespace mnisttrain
