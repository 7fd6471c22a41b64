#include "tests/helpers/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "support/machine.h"
#include "support/text.h"
#include "support/timing.h"

namespace mnisttrain {
namespace {

std::vector<char*> pointers(std::vector<std::string>& texts) {
  std::vector<char*> list(texts.size() + 1);
  std::ranges::transform(texts, list.begin(), [](std::string& text) { return text.data(); });
  return list;
}

}  // namespace

std::vector<Json> json_lines(const std::string& text) {
  std::vector<Json> values;
  for (const std::string& line : split(text, '\n')) {
    if (!line.empty()) values.push_back(Json::parse(line));
  }
  return values;
}

std::vector<Json> Outcome::events(const std::string& kind) const {
  std::vector<Json> all = json_lines(out);
  std::erase_if(all, [&](const Json& event) { return event.at("event") != kind; });
  return all;
}

Program::Program(const std::vector<std::string>& arguments, const std::string& setup) {
  const Path tests = std::filesystem::canonical("/proc/self/exe").parent_path();
  std::vector<std::string> words{"/bin/sh", "-ec", setup + "\nexec \"$0\" \"$@\"",
                                 tests.parent_path() / "mnisttrain"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  // No GPU is visible, so that these tests mean the same on every machine.
  std::vector<std::string> variables{
      "HOME=" + home_.path().string(), "MNISTTRAIN_OFFLINE=1",
      "CUDA_VISIBLE_DEVICES=", "LD_LIBRARY_PATH=" + environment("LD_LIBRARY_PATH").value_or("")};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, home_.path().c_str());
  posix_spawn_file_actions_addopen(&actions, 1, "out", O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, 2, "err", O_WRONLY | O_CREAT, 0600);
  const int error = posix_spawn(&pid_, words[0].c_str(), &actions, nullptr, pointers(words).data(),
                                pointers(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), words[0]);
}

Program::~Program() {
  if (pid_ == 0) return;
  send(SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void Program::await_output(const std::string& text) const {
  const Stopwatch stopwatch;
  while ((contents(home_ / "out") + contents(home_ / "err")).find(text) == std::string::npos) {
    if (stopwatch.seconds() > 120) throw std::runtime_error("the program never printed " + text);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void Program::send(int signal) const { ::kill(pid_, signal); }

Outcome Program::finish() {
  int status = 0;
  ::waitpid(std::exchange(pid_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), contents(home_ / "out"),
          contents(home_ / "err")};
}

}  // namespace mnisttrain
