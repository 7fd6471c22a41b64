#pragma once

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <string>

namespace mnisttrain {

// How long work tells its caller what is going on. The libraries never print.
struct Listener {
  std::function<void(const std::string& text)> notice = [](const std::string&) {};

  // The fraction of `task` that is done. It may throw, to end the work.
  std::function<void(const std::string& task, double fraction)> progress = [](const std::string&,
                                                                              double) {};

  // Called where work can end with nothing half done. It may throw, to end it there.
  std::function<void()> may_stop = [] {};

  // Gets the objects that --json prints.
  std::function<void(const nlohmann::ordered_json& event)> event = [](const auto&) {};
};

}  // namespace mnisttrain
