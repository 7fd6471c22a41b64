// A whole run of training, as `mnisttrain train` does it: the start, the data, the backend, the
// epochs, and the files that the settings ask for.
#pragma once

#include "models/checkpoint/checkpoint.h"
#include "support/listener.h"

namespace mnisttrain {

// `given` are flags without their dashes, or the changed_texts of a program's Settings.
// `caller` gets the events of docs/formats.md. If it ends the run with Status::kInterrupted,
// the run is saved first. `result` gets the model as --save would write it.
void run_training(const SettingTexts& given, const Registry& registry, const Listener& caller = {},
                  Checkpoint* result = nullptr,
                  const DataPlaces& places = DataPlaces::from_environment());

}  // namespace mnisttrain
