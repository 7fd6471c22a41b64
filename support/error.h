#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace mnisttrain {

// Why a command ended. The values are the exit statuses.
enum class Status { kDone = 0, kFailed = 1, kBadInput = 2, kUnavailable = 3, kInterrupted = 130 };

// An error for the user to read: one or two lines that say what, where, and what to do.
class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : runtime_error(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

template <class... Args>
[[noreturn]] void fail(Status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(status, fmt::format(format, std::forward<Args>(args)...));
}

// Rejects something the user gave: a flag, a file or its contents.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  fail(Status::kBadInput, format, std::forward<Args>(args)...);
}

}  // namespace mnisttrain
