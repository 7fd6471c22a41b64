#include "data/pictures/picture.h"

#include <numeric>

#include "data/pictures/prepare.h"
#include "support/canvas.h"
#include "tests/helpers/fixtures.h"

namespace mnisttrain {
namespace {

using Pixels = std::vector<std::uint8_t>;

// An L, 100 high and 60 wide at scale 1, away from the centre.
Picture letter_l(Rgba paper, Rgba ink, int scale = 1, int pen = 15) {
  Picture picture{240 * scale, 180 * scale};
  for (int i = 0; i < picture.width * picture.height; ++i) {
    const int x = i % picture.width / scale - 20;
    const int y = i / picture.width / scale - 70;
    picture.pixels.push_back(
        x >= 0 && x < 60 && y >= 0 && y < 100 && (x < pen || y >= 100 - pen) ? ink : paper);
  }
  return picture;
}

constexpr Rgba kWhite{1, 1, 1, 1};
constexpr Rgba kBlack{0, 0, 0, 1};

Pixels prepared(const Picture& picture) { return prepare_picture(picture, 28, 28).value(); }

double distance(const Pixels& a, const Pixels& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                            [](int x, int y) { return std::abs(x - y) / 255.0; });
}

TEST(Prepare, FitsTwentyPixelsAndCentresTheMass) {
  const Pixels pixels = prepared(letter_l(kWhite, kBlack));
  std::set<int> rows;
  double mass = 0, x = 0, y = 0;
  for (int i = 0; i < 784; ++i) {
    const auto [row, column] = std::div(i, 28);
    if (pixels[i] > 0) rows.insert(row);
    mass += pixels[i], x += pixels[i] * column, y += pixels[i] * row;
  }
  EXPECT_EQ(rows.size(), 20);
  EXPECT_NEAR(x / mass, 14, 0.5);
  EXPECT_NEAR(y / mass, 14, 0.5);
  EXPECT_EQ(std::ranges::max(pixels), 255);
}

TEST(Prepare, ColoursAlphaSizeLightAndDirtChangeLittle) {
  const Pixels clean = prepared(letter_l(kWhite, kBlack));
  EXPECT_EQ(prepared(letter_l(kBlack, kWhite)), clean);
  EXPECT_EQ(prepared(letter_l({0, 0.5, 0, 1}, {1, 0, 0, 1})), clean);
  EXPECT_EQ(prepared(letter_l({0, 0, 0, 0}, kBlack)), clean);
  EXPECT_EQ(prepared(letter_l({0, 0, 0, 0}, kWhite)), clean);
  EXPECT_LT(distance(prepared(letter_l(kWhite, kBlack, 2)), clean), 1);

  Picture photo = letter_l({0.8, 0.8, 0.7, 1}, {0.2, 0.2, 0.4, 1});
  Random random(1, Purpose::kSyntheticData);
  for (std::size_t i = 0; i < photo.pixels.size(); ++i) {
    for (int c = 0; c < 3; ++c)
      photo.pixels[i][c] += random.within(0.02F) - 0.2F * static_cast<float>(i % 240) / 240;
  }
  photo.pixels[10 * 240 + 200] = kBlack;
  EXPECT_LT(distance(prepared(photo), clean), 12) << "of about 85 pixels of ink";
}

TEST(Prepare, AFinePenIsThickened) {
  EXPECT_GT(distance(prepared(letter_l(kWhite, kBlack, 1, 1)), Pixels(784)), 40);
}

TEST(Prepare, ABlankPictureGivesNothing) {
  EXPECT_FALSE(prepare_picture(letter_l(kWhite, {0.99, 0.99, 0.99, 1}), 28, 28));
  EXPECT_FALSE(prepare_picture(letter_l({0, 0, 0, 0}, {1, 1, 1, 0}), 28, 28));
  EXPECT_FALSE(prepare_picture({1, 1, {kBlack}}, 28, 28));
}

TEST(Picture, IsReadByContentAveragedDownAndLimited) {
  const TempFolder folder;
  Canvas image(1024, 100, {255, 0, 0});
  image.fill(0, 0, 1, 100, {0, 0, 255});
  image.write_png(folder / "photo.dat");
  EXPECT_TRUE(is_picture(folder / "photo.dat"));
  const Picture picture = read_picture(folder / "photo.dat");
  EXPECT_EQ(picture.width, 512);
  EXPECT_THAT(picture.pixels[0], ElementsAre(0.5, 0, 0.5, 1));

  std::string bytes = contents(folder / "photo.dat");
  EXPECT_THAT(error_of([&] { read_picture(folder.write("cut.png", bytes.substr(0, 80))); }),
              HasSubstr("truncated"));
  bytes.replace(16, 8, std::string("\0\0\x27\x10\0\0\x27\x10", 8));  // 10,000 × 10,000
  EXPECT_THAT(error_of([&] { read_picture(folder.write("huge.png", bytes)); }),
              HasSubstr("64 megapixels"));
}

}  // namespace
}  // namespace mnisttrain
