// What a worker is doing, in memory that its parent can read even after the worker has died.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>

namespace mnisttrain {

struct Activity {
  std::array<char, 512> backend;  // where it runs several in turns
  bool experimenting;             // with the meaning of a kernel's parameters
  std::array<int, 5> product;     // the latest: m, n, k and the transposes
};

struct Watch {
  Activity activity;
  std::atomic<double> deadline;  // on the clock of now(); 0 while no kernel is running
  double timeout;                // the user's limit on a call, or 0
  double limit;                  // that the deadline was set from
  std::atomic<bool> stop;

  // Where it crashed, and the user's library with the address that it was loaded at.
  std::array<void*, 24> frames;
  std::array<char, 4096> library;
  const char* library_base;

  static std::shared_ptr<Watch> share();  // all zeros
  static double now();

  // In the child: makes this the current one, and has it record a crash.
  void adopt();

  // In the parent: the line of the user's file that was running, as in "mine.c:7", or nothing.
  std::string crash_line() const;
};

// Null outside a worker.
Watch* current_watch();

void note_backend(const std::string& name);

}  // namespace mnisttrain
