#include "support/program.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "support/machine.h"
#include "support/text.h"
#include "support/timing.h"

namespace mnisttrain {

ProgramResult run_program(std::vector<std::string> command, const Path& folder, double seconds,
                          std::size_t max_bytes) {
  command.insert(command.begin(), {"env", "-C", folder});  // glibc 2.28 cannot spawn in a folder
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  std::array<int, 2> pipe{};
  if (::pipe2(pipe.data(), O_CLOEXEC) != 0)
    fail(Status::kFailed, "cannot make a pipe: {}", std::strerror(errno));
  const File reader(::fdopen(pipe[0], "r"));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, pipe[1], stream);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  ::close(pipe[1]);
  if (error != 0) fail(Status::kFailed, "cannot run {}: {}", command[0], std::strerror(error));
  // Killing it would not end the programs that it starts, but they inherit this limit.
  const rlimit limit{static_cast<rlim_t>(seconds), static_cast<rlim_t>(seconds)};
  ::prlimit(child, RLIMIT_CPU, &limit, nullptr);

  ProgramResult result;
  const Stopwatch stopwatch;
  for (pollfd ready{pipe[0], POLLIN}; !result.timed_out;
       result.timed_out = stopwatch.seconds() > seconds) {
    if (::poll(&ready, 1, 100) > 0 && !read_some(pipe[0], result.output)) break;
    result.output.resize(std::min(result.output.size(), max_bytes));
  }
  if (result.timed_out) ::kill(child, SIGKILL);
  int status = 0;
  ::waitpid(child, &status, 0);
  result.succeeded = status == 0;
  return result;
}

std::optional<std::string> find_program(const std::string& name, const std::string& other_folder) {
  for (const std::string& folder :
       split(environment("PATH").value_or("/bin:/usr/bin") + ':' + other_folder, ':')) {
    const Path path = Path(folder) / name;
    if (path.is_absolute() && ::access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

bool read_some(int descriptor, std::string& text) {
  std::array<char, 1 << 16> chunk;
  const ssize_t count = ::read(descriptor, chunk.data(), chunk.size());
  if (count > 0) text.append(chunk.data(), count);
  return count > 0;
}

}  // namespace mnisttrain
