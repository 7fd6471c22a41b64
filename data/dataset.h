#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace mnisttrain {

inline constexpr int kMaxPixels = 65536;
inline constexpr int kMaxClasses = 4096;
inline constexpr int kMaxExamples = 1 << 30;

inline bool is_label(double value) {
  return value >= 0 && value < kMaxClasses && value == static_cast<int>(value);
}

// Images of one size, and their classes. A file may hold only the one or the other.
struct Split {
  int height = 0, width = 0;
  std::vector<std::uint8_t> pixels;  // [examples, height, width]
  std::vector<int> labels;           // from 0
  int first_label = 0;               // what the files call class 0: EMNIST's letters start at 1
  std::string format;                // idx, csv, npy or synthetic

  int inputs() const { return height * width; }
  int size() const {
    return static_cast<int>(pixels.empty() ? labels.size() : pixels.size() / inputs());
  }
  int classes() const { return labels.empty() ? 0 : std::ranges::max(labels) + 1; }

  std::span<const std::uint8_t> image(int example) const {
    return std::span(pixels).subspan(static_cast<std::size_t>(example) * inputs(), inputs());
  }

  // Takes the shape of a square if `pixels_each` is one, and else of a row.
  void set_flat_shape(int pixels_each);

  void keep_first(int examples);
  void transpose_images();

  // Numbers the classes as another split or a model does. Refuses labels below its first.
  void count_labels_from(int first);

  // Moves `count` random examples, always the same, into the split it returns.
  Split hold_out(int count);

  bool sorted_by_class() const;

  // Eight digits of the pixels' SHA-256 and four of the labels'. It tells data sets apart wherever
  // their files are.
  std::string hash() const;
};

struct Dataset {
  std::string name;
  std::string source;  // where it came from
  Split train, test;
  int classes = 0;
  Split validation{};  // empty unless it was asked for
};

}  // namespace mnisttrain
