// Ctrl-C and SIGTERM. They ask the program to stop at its next look. If it has not looked within a
// second, as in one slow GEMM, or if they come again, it exits on the spot. That loses nothing
// written: logs grow by whole lines, and other files appear whole.
#pragma once

namespace mnisttrain {

// Handles the signals while it lives, and makes errors of a closed pipe and a file size limit.
class InterruptHandler {
 public:
  InterruptHandler();
  InterruptHandler(const InterruptHandler&) = delete;
  InterruptHandler& operator=(const InterruptHandler&) = delete;
  ~InterruptHandler();
};

// For a run that has something to save, and can only do so between two steps.
void allow_time_to_save();

// Throws Status::kInterrupted if a signal has come. The program then has all the time it needs.
void stop_if_interrupted();

}  // namespace mnisttrain
