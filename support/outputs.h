// The one rule for what a command writes: no output is a file that the command reads, or another of
// its outputs, under any name.
#pragma once

#include <string>
#include <vector>

#include "support/files.h"

namespace mnisttrain {

class Outputs {
 public:
  // The file that `flag` names; or with a shell pattern, the files of that folder which match it.
  // Refuses one that is an output already. An empty path is none.
  void add(const std::string& flag, const Path& path, const std::string& pattern = "");

  // Refuses if an output is one of these files. Call it before anything is written.
  void spare(const std::vector<std::string>& inputs) const;

 private:
  struct Output {
    std::string flag;
    Path path;
    std::string pattern;

    bool covers(const Path& file) const;
  };

  std::vector<Output> outputs_;
};

}  // namespace mnisttrain
