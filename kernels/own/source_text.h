// What is read from a user's file, or added to it, before any compiler sees it.
#pragma once

#include "kernels/own/load.h"

namespace mnisttrain::own {

// Whether it has a CUDA kernel that no #if can leave out, whatever its file is called.
bool is_always_cuda(const std::string& text);

// Fills in what the flags leave open from lines such as "// mnisttrain: --pad 32 --adds-to-c".
void read_comments(const std::string& text, KernelName& name, GemmOptions& options);

// A copy of one of our rungs has a class and its factory, and no function to call. This adds one,
// and what the rung takes from our library.
void add_call_of_rung(std::string& text, KernelName& name, bool on_gpu);

}  // namespace mnisttrain::own
