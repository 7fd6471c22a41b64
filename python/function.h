// A Python function as a backend.
#pragma once

#include <nanobind/nanobind.h>

#include "kernels/registry.h"

namespace mnisttrain {

// `kernel` is a Kernel of mnisttrain/kernels.py. Call this with the GIL; the entry then needs none.
BackendEntry entry_for_function(const nanobind::object& kernel);

}  // namespace mnisttrain
