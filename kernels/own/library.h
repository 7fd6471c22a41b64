// The functions of a loaded library.
#pragma once

#include "kernels/own/build.h"
#include "kernels/own/function.h"
#include "support/shared_library.h"

namespace mnisttrain::own {

// Of one that we have built, whose shim tells their types.
std::vector<Function> functions_in_build(const SharedLibrary& library, const Build& build);

// Of one that the user has built: the function that is `wanted`, or else its only matmul. One whose
// symbol has no types is taken to have those of `signature`, or three pointers and three sizes.
std::vector<Function> functions_in_library(const SharedLibrary& library, const std::string& wanted,
                                           const std::string& signature);

}  // namespace mnisttrain::own
