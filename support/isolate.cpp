#include "support/isolate.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "support/error.h"
#include "support/files.h"

namespace mnisttrain {
namespace {

Json outcome_of(const std::function<Json()>& work) {
  try {
    return {{"result", work()}};
  } catch (const Error& error) {
    return {{"status", error.status()}, {"error", error.what()}};
  } catch (const std::bad_alloc&) {
    return {{"status", Status::kFailed}, {"error", "out of memory"}};
  } catch (const std::exception& error) {
    return {{"status", Status::kFailed}, {"error", error.what()}};
  }
}

[[noreturn]] void be_the_child(const std::function<Json()>& work, pid_t parent, std::FILE* pipe) {
  // The parent decides what a Ctrl-C means, and takes the child with it however it ends.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, SIG_IGN);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() == parent) std::fputs(json_line(outcome_of(work)).c_str(), pipe);
  ::_exit(std::fflush(pipe) == 0 ? 0 : 1);
}

class Child {
 public:
  explicit Child(pid_t pid) : pid_(pid) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ == 0) return;
    ::kill(pid_, SIGKILL);
    wait();
  }

  int wait() {
    int status = 0;
    ::waitpid(std::exchange(pid_, 0), &status, 0);
    return status;
  }

 private:
  pid_t pid_;
};

std::string read_to_end(int descriptor, const std::function<void()>& while_waiting) {
  std::string text;
  std::array<char, 1 << 16> chunk{};
  for (pollfd ready{descriptor, POLLIN};; while_waiting()) {
    if (::poll(&ready, 1, 100) <= 0) continue;
    const ssize_t count = ::read(descriptor, chunk.data(), chunk.size());
    if (count <= 0) return text;
    text.append(chunk.data(), count);
  }
}

}  // namespace

Json isolated(const std::function<Json()>& work, const std::function<void()>& while_waiting) {
  std::array<int, 2> ends{};
  if (::pipe(ends.data()) != 0)
    fail(Status::kFailed, "cannot make a pipe: {}", std::strerror(errno));
  const File from_child(::fdopen(ends[0], "r"));
  File to_parent(::fdopen(ends[1], "w"));
  const pid_t parent = ::getpid();
  const pid_t pid = ::fork();
  if (pid < 0) fail(Status::kFailed, "cannot start a process: {}", std::strerror(errno));
  if (pid == 0) be_the_child(work, parent, to_parent.get());
  Child child(pid);
  to_parent.reset();

  const Json outcome = parse_json(read_to_end(ends[0], while_waiting));
  const int status = child.wait();
  if (WIFSIGNALED(status)) fail(Status::kFailed, "it crashed: {}", ::strsignal(WTERMSIG(status)));
  if (outcome.is_discarded())
    fail(Status::kFailed, "it exited with status {}", WEXITSTATUS(status));
  if (outcome.contains("error")) throw Error(outcome["status"].get<Status>(), outcome["error"]);
  return outcome["result"];
}

}  // namespace mnisttrain
