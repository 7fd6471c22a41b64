// The threads of a CPU device.
//
// OpenMP is not used, because its team cannot go on without every member. If two programs share the
// cores, each step then waits many times for a thread that is not running. Here the caller does any
// part that its owner has not begun.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

namespace mnisttrain {

class Team {
 public:
  explicit Team(int size);  // counting the caller
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() { close(); }

  int size() const { return static_cast<int>(seats_.size()); }

  // Runs body(part) for `parts` ≤ size() parts. A part goes to the same thread every time, if that
  // is ready for it, and so finds its data in that thread's cache. If parts throw, so does this,
  // once all have ended.
  template <class Body>
  void run(int parts, const Body& body) {
    if (parts <= 1) return body(0);
    run(parts, &body, [](const void* it, int part) { (*static_cast<const Body*>(it))(part); });
  }

 private:
  using Call = void (*)(const void* body, int part);

  // A job's ticket is its number times kMaxSize, plus its parts.
  static constexpr std::uint64_t kMaxSize = 1 << 16;

  // What different threads write has a cache line of its own, and a spare against prefetching.
  struct Seat {
    alignas(128) std::atomic<std::uint64_t> begun, done;  // the tickets of the last such jobs
    alignas(128) std::atomic<int> asleep;
  };

  void run(int parts, const void* body, Call call);
  void do_part(int part) noexcept;
  bool do_part_unless_begun(int part, std::uint64_t ticket);
  void serve(int part);
  void close();

  alignas(128) std::atomic<std::uint64_t> ticket_ = 0;
  const void* body_ = nullptr;
  Call call_ = nullptr;
  alignas(128) std::vector<Seat> seats_;
  std::atomic<bool> closing_ = false, failed_ = false;
  std::exception_ptr failure_;
  alignas(128) std::atomic<int> callers_core_;  // when it last had to wake or stand in for a thread
  std::vector<std::jthread> threads_;
};

}  // namespace mnisttrain
