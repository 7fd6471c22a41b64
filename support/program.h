// Running another program, without a shell.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/files.h"

namespace mnisttrain {

inline constexpr std::size_t kMaxOutputBytes = 64 << 10;  // that are kept of what a process prints

struct ProgramResult {
  bool succeeded = false, timed_out = false;
  std::string output;  // stdout and stderr
};

// `command` starts with a path, or with variables as NAME=VALUE before that. It runs in `folder`,
// and is killed after `seconds`.
ProgramResult run_program(std::vector<std::string> command, const Path& folder = ".",
                          double seconds = 120, std::size_t max_bytes = kMaxOutputBytes);

// A path as it is, or else a name on PATH, and then in `other_folder`.
std::optional<std::string> find_program(const std::string& name,
                                        const std::string& other_folder = "");

// Appends what one read gives. False at the end, or if nothing was there.
bool read_some(int descriptor, std::string& text);

}  // namespace mnisttrain
