#include "models/weight_images.h"

#include "tests/helpers/fixtures.h"

namespace mnisttrain {
namespace {

bool is_red(Colour c) { return c.red > c.blue + 50; }
bool is_blue(Colour c) { return c.blue > c.red + 50; }
bool is_white(Colour c) { return c.red > 240 && c.red == c.green && c.red == c.blue; }

TEST(WeightImages, ATileShowsAUnitsWeightsWhereTheirPixelsAre) {
  // Examples of 2×3 pixels. Unit 0 likes the top right one, and unit 1 dislikes the bottom left.
  const std::vector<float> weights{0, 0, 0, 0, 1, 0, 0, -1, 0, 0, 0, 0};
  const Canvas image = draw_tiles({weights.data(), 6, 2, 2}, 3);
  const auto pixel = [&](int tile, int x, int y) {
    return image.at(7 + 25 * tile + 6 * x, 7 + 6 * y);
  };
  ASSERT_EQ(image.width(), 57);
  EXPECT_TRUE(is_red(pixel(0, 2, 0)));
  EXPECT_TRUE(is_blue(pixel(1, 0, 1)));
  EXPECT_TRUE(is_white(pixel(0, 0, 1)));
}

TEST(WeightImages, ZeroIsWhiteEvenWhenNoWeightIsNegative) {
  const std::vector<float> weights{0, 3, 4, 5};
  const Canvas image = draw_heat_map({weights.data(), 2, 2, 2});
  EXPECT_TRUE(is_white(image.at(0, 0)));
  EXPECT_TRUE(is_red(image.at(image.width() - 1, image.height() - 1)));
}

TEST(WeightImages, HugeLayersGiveBoundedPictures) {
  const std::vector<float> weights(std::size_t{784} * 10000);
  EXPECT_LE(draw_tiles({weights.data(), 784, 10000, 10000}, 28).width(), 2100);
  EXPECT_LE(draw_heat_map({weights.data(), 10000, 784, 784}).width(), 2100);
}

}  // namespace
}  // namespace mnisttrain
