#include "src/cli.h"

int main(int argc, char** argv) {
  return mnisttrain::run_command_line({argv + 1, argv + argc}, mnisttrain::builtin_backends());
}
