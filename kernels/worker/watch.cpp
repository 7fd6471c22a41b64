#include "support/watch.h"

#include <execinfo.h>
#include <sys/mman.h>

#include <chrono>
#include <csignal>
#include <new>

#include "support/program.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

Watch* watch_of_process = nullptr;  // a signal handler can reach nothing but globals

// The first two frames are this handler's and the system's.
void record_crash(int signal) {
  ::backtrace(watch_of_process->frames.data(), static_cast<int>(watch_of_process->frames.size()));
  ::raise(signal);
}

}  // namespace

std::shared_ptr<Watch> Watch::share() {
  void* page =
      ::mmap(nullptr, sizeof(Watch), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();  // NOLINT(performance-no-int-to-ptr)
  return {new (page) Watch{}, [](Watch* watch) { ::munmap(watch, sizeof(Watch)); }};
}

double Watch::now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Watch::adopt() {
  watch_of_process = this;
  ::backtrace(frames.data(), 1);  // its first call loads a library, which a handler must not
  static std::array<char, 1 << 17> room;  // for the handler, since the crash may be a full stack
  const stack_t stack{.ss_sp = room.data(), .ss_size = room.size()};
  ::sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_handler = record_crash;
  action.sa_flags = static_cast<int>(SA_ONSTACK | SA_RESETHAND);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT})
    ::sigaction(signal, &action, nullptr);
}

std::string Watch::crash_line() const {
  const auto tool = find_program("addr2line");
  if (!tool || library_base == nullptr) return "";
  std::vector<std::string> command{*tool, "--inlines", "--exe", library.data()};
  for (std::size_t i = 2; i < frames.size() && frames[i] != nullptr; ++i) {
    // All but the first are return addresses, which lie just after their calls.
    command.push_back(
        fmt::format("{:x}", static_cast<std::size_t>(static_cast<const char*>(frames[i]) -
                                                     library_base - (i > 2 ? 1 : 0))));
  }
  for (const std::string& line : split(run_program(command).output, '\n')) {
    if (line.find("/users-") != std::string::npos)
      return split(Path(line).filename().string(), ' ')[0];
  }
  return "";
}

Watch* current_watch() { return watch_of_process; }

void note_backend(const std::string& name) {
  if (watch_of_process == nullptr) return;
  auto& text = watch_of_process->activity.backend;
  text[name.copy(text.data(), text.size() - 1)] = 0;
}

}  // namespace mnisttrain
