#include "data/idx.h"

#include <array>

#include "data/input.h"
#include "support/error.h"

namespace mnisttrain {
namespace {

constexpr int kUnsignedBytes = 0x08;

std::uint32_t big_endian(const std::uint8_t* bytes) {
  return std::uint32_t{bytes[0]} << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

void read_exactly(Input& input, std::span<std::uint8_t> to) {
  const std::size_t count = input.read({reinterpret_cast<char*>(to.data()), to.size()});
  if (count < to.size()) {
    refuse("{} is truncated: it ends {} bytes early", input.name(), to.size() - count);
  }
}

// The sizes of the dimensions, the first being the number of examples.
std::vector<std::uint32_t> read_header(Input& input) {
  const std::string_view magic = input.peek(4);
  if (magic.size() < 4 || magic[0] != 0 || magic[1] != 0 || magic[3] < 1 || magic[3] > 3) {
    input.refuse_as_not("an IDX file");
  }
  if (magic[2] != kUnsignedBytes) {
    refuse("{} holds IDX values of type {:#04x}; only unsigned bytes (0x08) are read", input.name(),
           static_cast<std::uint8_t>(magic[2]));
  }
  std::vector<std::uint32_t> sizes(magic[3]);
  std::array<std::uint8_t, 4> word{};
  read_exactly(input, word);
  for (std::uint32_t& size : sizes) {
    read_exactly(input, word);
    size = big_endian(word.data());
  }
  if (sizes[0] == 0) refuse("{} holds no examples", input.name());
  return sizes;
}

std::vector<std::uint8_t> read_values(Input& input, double bytes) {
  input.expect(bytes);
  std::vector<std::uint8_t> values(static_cast<std::size_t>(bytes));
  read_exactly(input, values);
  // Reading on to the end also makes gzip verify its checksum.
  if (!input.peek(1).empty()) refuse("{} has more data than its header counts", input.name());
  return values;
}

}  // namespace

Split read_idx(const Path& images, const Path& labels) {
  Input image_input(images);
  Input label_input(labels);
  const std::vector<std::uint32_t> sizes = read_header(image_input);
  const std::vector<std::uint32_t> label_sizes = read_header(label_input);
  if (sizes.size() != 3)
    refuse("{} holds labels, not images; are two files swapped?", images.string());
  if (label_sizes.size() != 1)
    refuse("{} holds images, not labels; are two files swapped?", labels.string());
  const double pixels = static_cast<double>(sizes[1]) * sizes[2];
  if (pixels < 1 || pixels > kMaxPixels) {
    refuse("{} has images of {}×{} pixels; the limit is 1 to {}", images.string(), sizes[1],
           sizes[2], kMaxPixels);
  }

  Split split{static_cast<int>(sizes[1]), static_cast<int>(sizes[2]),
              read_values(image_input, sizes[0] * pixels)};
  if (sizes[0] != label_sizes[0]) {
    refuse("{} has {} images, but {} has {} labels", images.string(), sizes[0], labels.string(),
           label_sizes[0]);
  }
  const std::vector<std::uint8_t> classes = read_values(label_input, label_sizes[0]);
  split.labels.assign(classes.begin(), classes.end());
  return split;
}

}  // namespace mnisttrain
