// An HTTP server on 127.0.0.1 that answers with raw bytes, so that it can misbehave.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <thread>

namespace mnisttrain {

struct Reply {
  std::string bytes;
  bool then_stall = false;  // keep the connection open until the client gives up
};

Reply http_reply(const std::string& body, int status = 200);

class LoopbackServer {
 public:
  explicit LoopbackServer(std::function<Reply(const std::string& path)> answer);
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer();

  std::string url() const { return "http://127.0.0.1:" + std::to_string(port_); }
  int requests() const { return requests_; }

 private:
  void serve(int connection);

  std::function<Reply(const std::string&)> answer_;
  int socket_;
  int port_ = 0;
  std::atomic<int> requests_ = 0;
  std::thread thread_;
};

}  // namespace mnisttrain
