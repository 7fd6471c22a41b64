// Looks around a file for what it lacks to build.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace mnisttrain::own {

// The --cflags with which `load` stops failing for lack of a header or a definition; none if it
// cannot find them. `load` takes the flags, or at first none, and throws what loading `file`
// throws.
std::optional<std::string> find_missing_flags(const std::string& file,
                                              const std::function<void(const std::string&)>& load);

}  // namespace mnisttrain::own
