#include "src/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <string_view>

#include "support/error.h"

namespace mnisttrain {
namespace {

// A signal handler can reach nothing but globals.
std::atomic<bool> interrupted = false;
std::atomic<unsigned> grace_seconds = 1;

void exit_now(int /*signal*/) {
  const std::string_view message =
      ::isatty(STDERR_FILENO) ? "\r\x1b[Kmnisttrain: interrupted\n" : "mnisttrain: interrupted\n";
  [[maybe_unused]] const ssize_t ignored = ::write(STDERR_FILENO, message.data(), message.size());
  ::_exit(static_cast<int>(Status::kInterrupted));
}

// `timeout` and some job schedulers send one signal twice, so a repeat only counts from a terminal.
void ask_to_stop(int signal, siginfo_t* sender, void* /*context*/) {
  if (!interrupted.exchange(true)) {
    ::alarm(grace_seconds);
  } else if (sender->si_code != SI_USER) {
    exit_now(signal);
  }
}

}  // namespace

InterruptHandler::InterruptHandler() {
  interrupted = false;
  grace_seconds = 1;
  struct sigaction action {};
  action.sa_sigaction = ask_to_stop;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) ::sigaction(signal, &action, nullptr);
  std::signal(SIGALRM, exit_now);
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
}

InterruptHandler::~InterruptHandler() {
  ::alarm(0);
  for (const int signal : {SIGINT, SIGTERM, SIGALRM, SIGPIPE, SIGXFSZ})
    std::signal(signal, SIG_DFL);
}

void allow_time_to_save() { grace_seconds = 20; }

void stop_if_interrupted() {
  if (!interrupted) return;
  ::alarm(0);
  fail(Status::kInterrupted, "interrupted");
}

}  // namespace mnisttrain
