#include "support/outputs.h"

#include <fnmatch.h>

#include "support/error.h"

namespace mnisttrain {
namespace {

// Also through a link whose target does not exist yet.
Path resolved(Path path) {
  constexpr int kMostLinks = 40;
  std::error_code ignored;
  for (int links = 0; links < kMostLinks && std::filesystem::is_symlink(path, ignored); ++links)
    path = path.parent_path() / std::filesystem::read_symlink(path, ignored);
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
}

}  // namespace

bool Outputs::Output::covers(const Path& file) const {
  std::error_code ignored;
  if (pattern.empty()) return std::filesystem::equivalent(file, path, ignored);
  const Path real = resolved(file);
  return ::fnmatch(pattern.c_str(), real.filename().c_str(), 0) == 0 &&
         (path / "") == (real.parent_path() / "");
}

void Outputs::add(const std::string& flag, const Path& path, const std::string& pattern) {
  // A terminal or a pipe loses nothing by having several writers.
  if (std::error_code ignored; path.empty() || std::filesystem::is_other(path, ignored)) return;
  const Output added{flag, resolved(path), pattern};
  for (const Output& other : outputs_) {
    if (added.path == other.path || added.covers(other.path) || other.covers(added.path))
      refuse("--{} and --{} would both write {}; name another file", other.flag, flag,
             other.path.string());
  }
  for (const char* console : {"/dev/stdout", "/dev/stderr"}) {
    if (path.parent_path() != "/dev" && added.covers(console))
      refuse("--{} names {}, which {} is redirected to; name another file", flag, path.string(),
             console + 5);
  }
  outputs_.push_back(added);
}

void Outputs::spare(const std::vector<std::string>& inputs) const {
  for (const Output& output : outputs_) {
    if (std::error_code ignored; !std::filesystem::exists(output.path, ignored)) continue;
    for (const std::string& input : inputs) {
      if (output.covers(input))
        refuse("--{} would replace {}, which is an input; name another file", output.flag, input);
    }
  }
}

}  // namespace mnisttrain
