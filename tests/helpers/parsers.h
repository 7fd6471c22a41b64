// The parsers that we wrote, for the fuzzer and for the property tests.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/files.h"

namespace mnisttrain {

struct Parser {
  std::string name;
  std::function<std::vector<std::string>()> samples;  // valid inputs

  // Puts the bytes into files in `folder`, and uses those as the program would. It may refuse them.
  std::function<void(const std::string& bytes, const Path& folder)> use;

  // False if it refuses them as bad input. Any other exception is a fault, and is passed on.
  bool accepts(const std::string& bytes, const Path& folder) const;
};

std::vector<Parser> parsers();

}  // namespace mnisttrain
