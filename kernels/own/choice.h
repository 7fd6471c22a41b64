// Which function of a user's file is the matmul.
#pragma once

#include "kernels/own/compile.h"

namespace mnisttrain::own {

// The one that is requested, or else the only one that has a matmul's form and is not a part of
// another. If there is none, or there are several, it refuses and says what to type.
Function choose_function(const Declarations& source, const Source& request);

// A call that the function can reach and that a CUDA graph cannot hold; empty if there is none.
std::string unrecordable_call(const Declarations& source, const Function& function);

}  // namespace mnisttrain::own
