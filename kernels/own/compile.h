// Turns a user's file into a shared library that mnisttrain can call, and keeps it in a cache.
#pragma once

#include "kernels/own/declarations.h"
#include "support/files.h"

namespace mnisttrain::own {

// The C interface of a compiled file, which has its version in its name. The integers and pointers
// are in `words` and the floats in `scalars`, each in the order of the parameters. `launch` is the
// grid and the block of a kernel without a launcher. It returns CUDA's complaint, or null.
using Entry = const char*(const long long* words, const float* scalars, const unsigned* launch);
inline constexpr const char* kEntryName = "mnisttrain_call_v1";

struct Source {
  std::string file, function;  // as they were typed; the function may be empty
  std::string text;
  std::string flags;
  std::string architecture;           // of the GPU, as in sm_90; empty for a CPU
  std::size_t stated_parameters = 0;  // by --signature
};

// The ending under which a file is compiled: .c, .cpp or .cu; empty if it is no source file.
std::string language_of(const std::string& file);

struct Compiled {
  Path library;
  Function function;
  std::string unrecordable;  // see choice.h
};

// Status::kBadInput has the compiler's errors, and Status::kUnavailable means that there is no
// compiler.
Compiled compile(const Source& source);

}  // namespace mnisttrain::own
