#include "src/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "src/interrupt.h"
#include "support/error.h"
#include "support/json.h"
#include "support/machine.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

bool is_terminal(int descriptor) {
  return ::isatty(descriptor) == 1 && environment("TERM") != "dumb";
}
bool takes_colour(int descriptor) { return is_terminal(descriptor) && !environment("NO_COLOR"); }

std::string paint(bool colour, Style style, std::string_view text) {
  return colour ? fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(style), text)
                : std::string(text);
}

bool write(std::FILE* stream, const std::string& text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

int terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Terminal::Terminal()
    : colour_out_(takes_colour(STDOUT_FILENO)),
      colour_err_(takes_colour(STDERR_FILENO)),
      show_progress_(is_terminal(STDERR_FILENO)) {}

void Terminal::print(std::string_view line) {
  if (print_) return print_(line);
  clear_progress();
  if (!write(stdout, fmt::format("{}\n", line))) {
    fail(Status::kFailed, "cannot write to stdout: {}", std::strerror(errno));
  }
}

void Terminal::event(const Json& event) {
  print_ ? listener_.event(event) : print(json_line(event));
}

std::string Terminal::styled(Style style, std::string_view text) const {
  return paint(colour_out_, style, text);
}

void Terminal::notice(std::string_view text) {
  if (print_) return listener_.notice(std::string(text));
  clear_progress();
  write(stderr, paint(colour_err_, Style::kYellow, without_controls(std::string(text))) + '\n');
}

void Terminal::error(std::string_view text) {
  if (print_) return notice(text);
  clear_progress();
  write(stderr, fmt::format("{} {}\n", paint(colour_err_, Style::kRed, "mnisttrain:"), text));
}

Listener Terminal::listener() {
  if (print_) return listener_;
  return {[this](const std::string& text) { notice(text); },
          [this](const std::string& task, double fraction) {
            stop_if_interrupted();
            if (show_progress_) progress(task, fraction);
          },
          stop_if_interrupted};
}

void Terminal::progress(const std::string& task, double fraction) {
  // What follows a colon is a part of the same task.
  if (const std::string whole = task.substr(0, task.find(": "));
      whole != task_ || fraction < first_fraction_) {
    task_ = whole;
    first_fraction_ = fraction;
    since_task_began_.lap();
  } else if (since_drawn_.seconds() < 0.1) {
    return;
  }
  since_drawn_.lap();
  std::string figures = fmt::format("{:3.0f}%", 100 * fraction);
  if (fraction > first_fraction_) {
    const double left = since_task_began_.seconds() * (1 - fraction) / (fraction - first_fraction_);
    figures += left < 100 ? fmt::format("  {:.0f} s left", left)
                          : fmt::format("  {:.0f} min left", left / 60);
  }
  // A line that wrapped could not be erased.
  const int room = std::max(0, terminal_columns() - 22);
  const std::string label = without_controls(task.substr(0, room));
  const int width = std::min(room - static_cast<int>(label.size()), 30);
  std::string bar;
  for (int cell = 0; cell < width; ++cell) bar += cell + 0.5 < fraction * width ? "█" : "░";
  write(stderr, fmt::format("\r\x1b[K{} {} {}", label, bar, figures));
  bar_drawn_ = true;
}

void Terminal::clear_progress() {
  if (bar_drawn_) write(stderr, "\r\x1b[K");
  bar_drawn_ = false;
}

}  // namespace mnisttrain
