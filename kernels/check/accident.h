#pragma once

#include <optional>

#include "support/worker.h"

namespace mnisttrain {

// The outcome of a kernel whose worker ended with this error; none if the kernel is not the cause.
inline std::optional<std::string> accident_of(const Error& error) {
  if (const auto* death = dynamic_cast<const WorkerDied*>(&error))
    return death->timed_out ? "timed_out" : "crashed";
  if (std::string_view(error.what()).starts_with("CUDA could not")) return "crashed";
  return std::nullopt;
}

}  // namespace mnisttrain
