#include "tests/helpers/fixtures.h"

#include <zlib.h>

#include <cstdlib>

namespace mnisttrain {

TempFolder::TempFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "mnisttrain-test-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("no temporary folder");
  path_ = pattern;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempFolder::write(const std::string& name, const std::string& bytes) const {
  std::filesystem::create_directories((path_ / name).parent_path());
  write_file(path_ / name, bytes);
  return path_ / name;
}

std::string TempFolder::write_dataset(const std::string& folder, const Dataset& data) const {
  write(folder + "/train-images-idx3-ubyte", idx_images(data.train));
  write(folder + "/train-labels-idx1-ubyte", idx_labels(data.train));
  write(folder + "/t10k-images-idx3-ubyte", idx_images(data.test));
  write(folder + "/t10k-labels-idx1-ubyte", idx_labels(data.test));
  return path_ / folder;
}

std::string contents(const Path& path) { return read_file(path, 1 << 30); }

std::string gzip(const std::string& bytes) {
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  std::string input = bytes;
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(input.data());
  stream.avail_in = input.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string idx(const std::vector<std::uint32_t>& sizes, const std::string& values, char type) {
  std::string bytes{0, 0, type, static_cast<char>(sizes.size())};
  for (const std::uint32_t size : sizes) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes + values;
}

std::string idx_images(const Split& split) {
  const std::vector<int> sizes{split.size(), split.height, split.width};
  return idx({sizes.begin(), sizes.end()}, {split.pixels.begin(), split.pixels.end()});
}

std::string idx_labels(const Split& split) {
  return idx({static_cast<std::uint32_t>(split.labels.size())},
             {split.labels.begin(), split.labels.end()});
}

Dataset noise_dataset(int train, int test, int height, int width, int classes) {
  Random random(7, Purpose::kSyntheticData);
  const auto draw = [&](int examples) {
    Split split{height, width};
    for (int i = 0; i < examples * height * width; ++i) split.pixels.push_back(random.below(256));
    for (int i = 0; i < examples; ++i) split.labels.push_back(random.below(classes));
    return split;
  };
  return {"noise", "a test", draw(train), draw(test), classes};
}

std::string error_of(const std::function<void()>& action, Status status) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), status) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "no error was thrown";
  return "";
}

}  // namespace mnisttrain
