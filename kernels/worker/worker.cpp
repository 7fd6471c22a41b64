#include "support/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <utility>

#include "support/program.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

std::atomic<bool> forks_forbidden = false;

void send_all(int socket, std::string_view bytes) {
  for (ssize_t sent = 0; !bytes.empty() && sent >= 0;
       bytes.remove_prefix(std::max<ssize_t>(sent, 0)))
    sent = ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

Json answer(const Worker::Serve& serve, const std::string& request, const Listener& listener) {
  try {
    return {"result", serve(request, listener)};
  } catch (const Error& error) {
    return {"error", error.what(), error.status()};
  } catch (const std::bad_alloc&) {
    return {"error", "out of memory", Status::kFailed};
  } catch (const std::exception& error) {
    return {"error", error.what(), Status::kFailed};
  }
}

// A request is its size and its bytes. Messages to the parent are JSON arrays, one a line.
// NOLINTNEXTLINE(bugprone-exception-escape): it must end the child, not unwind the parent's frames
[[noreturn]] void serve_parent(const Worker::Serve& serve, int socket,
                               const Watch& watch) noexcept {
  const auto tell = [=](const Json& message) { send_all(socket, json_line(message) + '\n'); };
  const auto may_stop = [&] {
    if (watch.stop) fail(Status::kInterrupted, "interrupted");
  };
  const Listener listener{[=](const std::string& text) {
                            tell(Json::array({"notice", text}));
                          },
                          [=](const std::string& task, double done) {
                            may_stop(), tell({"progress", task, done});
                          },
                          may_stop,
                          [=](const Json& event) {
                            tell(Json::array({"event", event}));
                          }};
  for (std::size_t size = 0; ::recv(socket, &size, sizeof size, MSG_WAITALL) > 0;) {
    std::string request(size, '\0');
    if (size > 0) ::recv(socket, request.data(), size, MSG_WAITALL);
    const Json reply = answer(serve, request, listener);
    std::fflush(stdout);
    tell(reply);
  }
  ::_exit(0);
}

}  // namespace

void forbid_forks() { forks_forbidden = true; }

bool can_fork() { return !forks_forbidden; }

void Worker::start() {
  std::array<int, 2> sockets{}, pipe{};
  watch_ = Watch::share();
  std::fflush(nullptr);
  const pid_t parent = ::getpid();
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0 ||
      ::pipe2(pipe.data(), O_CLOEXEC) != 0 || (child_ = ::fork()) < 0) {
    child_ = 0;
    fail(Status::kFailed, "cannot start a process: {}", std::strerror(errno));
  }
  ::setpgid(child_, child_);  // a group of its own, which end() kills whole
  if (child_ == 0) {
    // The parent decides what a Ctrl-C means, and takes the child with it however it ends.
    for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_IGN);
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent) ::_exit(1);
    // Reading the terminal would stop it, but --data may name a pipe on stdin.
    if (::isatty(STDIN_FILENO) == 1)
      ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(pipe[1], stream);
    std::setvbuf(stdout, nullptr, _IOLBF, 0);  // or a crash would lose the last lines
    watch_->adopt();
    serve_parent(serve_, sockets[1], *watch_);
  }
  ::close(sockets[1]), ::close(pipe[1]);
  socket_ = sockets[0], printed_ = pipe[0];
  ::fcntl(printed_, F_SETFL, O_NONBLOCK);
}

Json Worker::ask(const std::string& request, double timeout, bool patient) {
  if (child_ == 0 && !can_fork()) return listener_.may_stop(), serve_(request, listener_);
  if (child_ == 0) start();
  watch_->timeout = timeout;
  const std::size_t size = request.size();
  send_all(socket_, std::string(reinterpret_cast<const char*>(&size), sizeof size) + request);

  const auto pass_on = [&](const auto& tell_listener) {
    try {
      tell_listener();
    } catch (const Error& error) {
      if (!patient || error.status() != Status::kInterrupted) throw;
      watch_->stop = true;
    }
  };
  for (std::string received;; pass_on(listener_.may_stop)) {
    std::array<pollfd, 2> ready{{{socket_, POLLIN}, {printed_, POLLIN}}};
    ::poll(ready.data(), ready.size(), 50);
    keep_output();
    if (const double deadline = watch_->deadline; deadline > 0 && Watch::now() > deadline)
      report_death(true);
    if (ready[0].revents == 0) {
      // A process that the child started may keep its socket open after it has died.
      siginfo_t ended{};
      ::waitid(P_PID, child_, &ended, WEXITED | WNOHANG | WNOWAIT);
      if (ended.si_pid != 0 && ::poll(ready.data(), 1, 0) == 0) report_death(false);
      continue;
    }
    if (!read_some(socket_, received)) report_death(false);
    for (std::size_t end = 0; (end = received.find('\n')) != std::string::npos;
         received.erase(0, end + 1)) {
      const Json message = Json::parse(received.substr(0, end));
      if (message[0] == "result") return message[1];
      if (message[0] == "error") throw Error(message[2].get<Status>(), message[1]);
      if (message[0] == "notice") listener_.notice(message[1]);
      if (message[0] == "event") listener_.event(message[1]);
      if (message[0] == "progress") pass_on([&] { listener_.progress(message[1], message[2]); });
    }
  }
}

void Worker::keep_output() {
  read_some(printed_, output_);
  output_.resize(std::min(output_.size(), kMaxOutputBytes));
}

void Worker::report_death(bool timed_out) {
  const int status = end();
  std::string how = fmt::format("it exited with status {}", WEXITSTATUS(status));
  if (timed_out) {
    how = fmt::format("it did not finish within {}", format_seconds(watch_->limit));
  } else if (WIFSIGNALED(status)) {
    const std::string line = watch_->crash_line();
    how = fmt::format("it crashed: {} (signal {}){}", ::strsignal(WTERMSIG(status)),
                      WTERMSIG(status), line.empty() ? "" : " at " + line);
  }
  throw WorkerDied(how, timed_out);
}

int Worker::end() {
  if (child_ == 0) return 0;
  ::kill(-child_, SIGKILL);
  int status = 0;
  ::waitpid(std::exchange(child_, 0), &status, 0);
  keep_output();
  ::close(socket_), ::close(printed_);
  return status;
}

void Worker::show_output(const std::string& who) {
  if (child_ != 0) keep_output();
  const std::string text(trim(std::exchange(output_, "")));
  if (!text.empty()) listener_.notice(without_controls(fmt::format("{} printed:\n{}", who, text)));
}

}  // namespace mnisttrain
