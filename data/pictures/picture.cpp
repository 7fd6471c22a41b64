#include "data/pictures/picture.h"

#include <algorithm>
#include <memory>

#include "support/arithmetic.h"
#include "support/error.h"

#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_NO_STDIO
#define STB_IMAGE_IMPLEMENTATION
#include <stb_image.h>

namespace mnisttrain {
namespace {

constexpr double kMaxPicturePixels = 64e6;
constexpr std::size_t kMaxPictureBytes = 1 << 29;
constexpr int kWorkingSide = 512;

// Phones store a photograph as the sensor saw it, with a tag from 1 to 8 that says how to turn it.
int exif_orientation(std::string_view file) {
  constexpr std::string_view kMarker("Exif\0\0", 6);
  const std::size_t start = file.substr(0, 1 << 16).find(kMarker);
  if (!file.starts_with("\xff\xd8") || start == std::string_view::npos) return 1;
  const std::string_view tiff = file.substr(start + kMarker.size());
  const auto number = [&](std::size_t at, std::size_t bytes) {
    std::size_t value = 0;
    for (std::size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i) {
      value =
          value << 8 | static_cast<unsigned char>(tiff[at + (tiff[0] == 'M' ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const std::size_t table = number(4, 4);
  for (std::size_t entry = 0; entry < number(table, 2); ++entry) {
    const std::size_t at = table + 2 + 12 * entry;
    if (number(at, 2) == 0x0112) return std::clamp(static_cast<int>(number(at + 8, 2)), 1, 8);
  }
  return 1;
}

Rgba average(const stbi_uc* pixels, int stride, int left, int top, int right, int bottom) {
  std::array<double, 4> sums{};
  for (int y = top; y < bottom; ++y) {
    for (int x = left; x < right; ++x) {
      const stbi_uc* pixel = pixels + 4 * (std::ptrdiff_t{y} * stride + x);
      for (int c = 0; c < 3; ++c) sums[c] += pixel[c] * pixel[3];
      sums[3] += pixel[3];
    }
  }
  const auto colour = [&](int c) {
    return static_cast<float>(sums[c] / std::max(sums[3], 1.0) / 255);
  };
  return {colour(0), colour(1), colour(2),
          static_cast<float>(sums[3] / (right - left) / (bottom - top) / 255)};
}

}  // namespace

bool is_picture(const Path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  const std::string start = read_start(path, 12);
  for (const char* other : {"GIF8", "RIFF", "II*", "BM"}) {
    if (start.starts_with(other)) return true;  // so that read_picture names what is wrong
  }
  return start.starts_with("\x89PNG") || start.starts_with("\xff\xd8\xff") ||
         start.find("ftyp") == 4;
}

Picture read_picture(const Path& path) {
  const std::string file = read_file(path, kMaxPictureBytes);
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const auto size = static_cast<int>(file.size());
  int width = 0;
  int height = 0;
  if (!file.starts_with("\x89PNG") && !file.starts_with("\xff\xd8"))
    refuse("{} is neither PNG nor JPEG; convert it", path.string());
  if (stbi_info_from_memory(bytes, size, &width, &height, nullptr) == 0) {
    refuse("{} has a damaged header, or is far over the limit of 64 megapixels", path.string());
  }
  if (static_cast<double>(width) * height > kMaxPicturePixels) {
    refuse("{} has {}×{} pixels, over the limit of 64 megapixels", path.string(), width, height);
  }
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> pixels(
      stbi_load_from_memory(bytes, size, &width, &height, nullptr, 4), stbi_image_free);
  if (!pixels)
    refuse("{} is a truncated or damaged picture ({})", path.string(),
           stbi_failure_reason() != nullptr ? stbi_failure_reason() : "");

  const int factor = ceil_div(std::max(width, height), kWorkingSide);
  const int across = ceil_div(width, factor);
  const int down = ceil_div(height, factor);
  const int turn = exif_orientation(file);
  const bool sideways = turn >= 5;
  const bool flip_x = turn == 2 || turn == 3 || turn == 7 || turn == 8;
  const bool flip_y = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  Picture picture{sideways ? down : across, sideways ? across : down,
                  std::vector<Rgba>(static_cast<std::size_t>(across) * down)};
  for (int y = 0; y < down; ++y) {
    for (int x = 0; x < across; ++x) {
      const int u = flip_x ? across - 1 - x : x;
      const int v = flip_y ? down - 1 - y : y;
      picture.pixels[sideways ? u * down + v : v * across + u] =
          average(pixels.get(), width, x * factor, y * factor, std::min(width, (x + 1) * factor),
                  std::min(height, (y + 1) * factor));
    }
  }
  return picture;
}

}  // namespace mnisttrain
