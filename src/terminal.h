// All output. Results go to stdout, progress and notices to stderr. Only a terminal gets colour
// and a progress bar.
#pragma once

#include <string>
#include <string_view>

#include "support/listener.h"
#include "support/timing.h"

namespace mnisttrain {

enum class Style { kBold = 1, kDim = 2, kRed = 31, kGreen = 32, kYellow = 33 };

class Terminal {
 public:
  Terminal();

  // For a caller that is no terminal: text goes to `print`, and all else to the listener.
  Terminal(std::function<void(std::string_view)> print, Listener listener)
      : print_(std::move(print)), listener_(std::move(listener)) {}

  // A line of results. Throws if stdout does not take it.
  void print(std::string_view line);

  // A result as --json prints it.
  void event(const nlohmann::ordered_json& event);

  // For use in `print`.
  std::string styled(Style style, std::string_view text) const;

  void notice(std::string_view text);
  void error(std::string_view text);

  // Shows notices and progress, and ends the work when the user interrupts.
  Listener listener();

 private:
  void progress(const std::string& task, double fraction);
  void clear_progress();

  std::function<void(std::string_view)> print_;
  Listener listener_;
  bool colour_out_ = false, colour_err_ = false, show_progress_ = false;
  bool bar_drawn_ = false;
  std::string task_;
  double first_fraction_ = 0;
  Stopwatch since_task_began_, since_drawn_;
};

}  // namespace mnisttrain
