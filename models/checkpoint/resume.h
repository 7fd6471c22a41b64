// Starting a run from a checkpoint: what it decides of the settings, and what must fit.
#pragma once

#include "models/checkpoint/checkpoint.h"
#include "support/listener.h"

namespace mnisttrain {

// For --resume: the stored settings under those given. Refuses one that would make it another run.
SettingTexts resumed_settings(const SettingTexts& given, const Checkpoint& checkpoint,
                              const Registry& registry, const Listener& listener);

// For --init: those given, with the checkpoint's model. Refuses another model.
SettingTexts settings_for_weights(SettingTexts given, const Checkpoint& checkpoint);

// The stored data settings, unless `given` names data of its own.
SettingTexts with_stored_data(SettingTexts given, const Checkpoint& checkpoint);

// Gives named classes the model's numbers. Refuses a class that the model does not know. A foreign
// model knows no names, so it gets them in their order, as torchvision numbers them.
void match_named_classes(Split& split, const Checkpoint& checkpoint, const std::string& origin);

// Numbers the split's classes as the model does. Refuses other image sizes, and unknown classes.
void fit_to_model(Split& split, const Checkpoint& checkpoint, const std::string& origin);

}  // namespace mnisttrain
