// Runs the built program as a user would, offline and away from any data on this machine.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "support/json.h"
#include "tests/helpers/fixtures.h"

namespace mnisttrain {

struct Outcome {
  int status;  // or minus the signal that killed it
  std::string out, err;

  std::vector<Json> events(const std::string& kind) const;  // from stdout
};

class Program {
 public:
  // `setup` is shell commands to run first, in its home folder: limits, variables, redirections.
  explicit Program(const std::vector<std::string>& arguments, const std::string& setup = "");
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  // Returns once stdout or stderr holds `text`.
  void await_output(const std::string& text) const;
  void send(int signal) const;
  Outcome finish();

 private:
  TempFolder home_;
  pid_t pid_ = 0;
};

inline Outcome run(const std::vector<std::string>& arguments, const std::string& setup = "") {
  return Program(arguments, setup).finish();
}

// Throws unless every line is JSON.
std::vector<Json> json_lines(const std::string& text);

}  // namespace mnisttrain
