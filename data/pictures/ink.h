// Finds what is written in a picture, whatever the colours, the light and the surroundings.
#pragma once

#include <optional>

#include "data/pictures/picture.h"
#include "data/pictures/plane.h"

namespace mnisttrain {

struct InkFigure {
  Plane ink;             // from 0 to 1, in its bounding box
  bool cut_off = false;  // it touches the picture's border
  bool several = false;  // the picture has another mark of its size
};

// The strokes of one digit; or with `solid`, a filled shape on a plain background, such as a shirt.
// Empty if the picture is blank.
std::optional<InkFigure> find_figure(const Picture& picture, bool solid);

}  // namespace mnisttrain
