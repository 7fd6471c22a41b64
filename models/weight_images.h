// Pictures of a model's weights: red above zero, blue below, white at zero.
#pragma once

#include <string>

#include "models/model.h"
#include "support/canvas.h"

namespace mnisttrain {

// A tile for each unit of the first layer, which shows its weights where their pixels are.
// With `first_label`, the units are classes, and each tile gets its number.
Canvas draw_tiles(Operand weights, int image_width, std::optional<int> first_label = {});

// A row for each output and a column for each input.
Canvas draw_heat_map(Operand weights);

// Writes layer1<suffix>.png and so on, for examples `image_width` pixels wide. Returns their paths.
std::vector<Path> write_weight_images(const Model& model, int image_width, int first_label,
                                      const Path& folder, const std::string& suffix);

}  // namespace mnisttrain
