#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "support/files.h"
#include "support/listener.h"

namespace mnisttrain {

struct RemoteFile {
  std::string name;
  std::size_t bytes;
  std::string sha256;  // in lower-case hex
};

// Fetches those of `files` that `folder` lacks or has damaged, and keeps only what has the right
// hash. A mirror that fails, or is silent for `patience`, gives way to the next. When none is left
// it throws Status::kFailed with what went wrong at each.
void download(const std::vector<RemoteFile>& files, const std::vector<std::string>& mirrors,
              const Path& folder, std::chrono::milliseconds patience, const Listener& listener);

}  // namespace mnisttrain
