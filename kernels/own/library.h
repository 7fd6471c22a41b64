// A matmul in a shared library that the user built, whose types its symbol may not tell.
#pragma once

#include "kernels/own/call.h"
#include "support/shared_library.h"

namespace mnisttrain::own {

// The function that is `wanted`, or else the library's only matmul. One whose name has no types is
// taken to have those of `signature`, or three pointers and three sizes in either order.
std::vector<Loaded> find_in_library(const SharedLibrary& library, const std::string& wanted,
                                    const std::string& signature);

}  // namespace mnisttrain::own
