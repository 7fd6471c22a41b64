#include "tests/helpers/loopback_server.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <stdexcept>

#include "support/text.h"

namespace mnisttrain {

Reply http_reply(const std::string& body, int status) {
  return {fmt::format("HTTP/1.1 {} -\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}", status,
                      body.size(), body)};
}

LoopbackServer::LoopbackServer(std::function<Reply(const std::string&)> answer)
    : answer_(std::move(answer)), socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  ::setenv("no_proxy", "127.0.0.1", 1);  // or libcurl would ask the machine's proxy
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (::bind(socket_, generic, size) != 0 || ::listen(socket_, 8) != 0 ||
      ::getsockname(socket_, generic, &size) != 0) {
    throw std::runtime_error("cannot listen on the loopback address");
  }
  port_ = ntohs(address.sin_port);
  thread_ = std::thread([this] {
    for (int connection = 0; (connection = ::accept(socket_, nullptr, nullptr)) >= 0;) {
      serve(connection);
      ::close(connection);
    }
  });
}

LoopbackServer::~LoopbackServer() {
  ::shutdown(socket_, SHUT_RDWR);
  thread_.join();
  ::close(socket_);
}

void LoopbackServer::serve(int connection) {
  std::string request;
  char byte = 0;
  while (!request.ends_with("\r\n\r\n")) {
    if (::recv(connection, &byte, 1, 0) != 1) return;
    request += byte;
  }
  ++requests_;
  const Reply reply = answer_(split(request, ' ').at(1));
  ::send(connection, reply.bytes.data(), reply.bytes.size(), MSG_NOSIGNAL);
  if (reply.then_stall) ::recv(connection, &byte, 1, 0);
}

}  // namespace mnisttrain
