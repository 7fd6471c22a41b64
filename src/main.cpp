#include <cstdlib>

#include "src/cli.h"

int main(int argc, char** argv) {
  // We use one stream. CUDA's seven other queues would add 0.08 s to starting and ending.
  ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 0);
  return mnisttrain::run_command_line({argv + 1, argv + argc}, mnisttrain::builtin_backends());
}
