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

std::string zip(const std::vector<std::pair<std::string, std::string>>& members) {
  const auto little = [](std::size_t value, std::size_t bytes) {
    return std::string(reinterpret_cast<const char*>(&value), bytes);
  };
  std::string files;
  std::string directory;
  for (const auto& [name, bytes] : members) {
    // gzip wraps the same deflate stream in a header of 10 bytes, and its checksum and size.
    const std::string wrapped = gzip(bytes);
    const std::string packed = wrapped.substr(10, wrapped.size() - 18);
    const std::string fields = little(20, 2) + little(0, 2) + little(8, 2) + little(0, 4) +
                               wrapped.substr(wrapped.size() - 8, 4) + little(packed.size(), 4) +
                               little(bytes.size(), 4) + little(name.size(), 2) + little(0, 2);
    directory.append("PK\1\2")
        .append(little(20, 2))
        .append(fields)
        .append(10, 0)
        .append(little(files.size(), 4))
        .append(name);
    files.append("PK\3\4").append(fields).append(name).append(packed);
  }
  return files + directory + "PK\5\6" + little(0, 4) + little(members.size(), 2) +
         little(members.size(), 2) + little(directory.size(), 4) + little(files.size(), 4) +
         little(0, 2);
}

std::string idx(const std::vector<std::uint32_t>& sizes, const std::string& values, char type) {
  std::string bytes{0, 0, type, static_cast<char>(sizes.size())};
  for (const std::uint32_t size : sizes) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes + values;
}

std::string npy(const char* type, const char* shape, const std::string& values, bool fortran) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}\n", type,
                  fortran ? "True" : "False", shape);
  return std::string("\x93NUMPY\x01\0", 8) + static_cast<char>(header.size()) + '\0' + header +
         values;
}

std::string png(int width, int height, const std::string& values, int turn) {
  const auto big = [](std::size_t value) {
    return idx({static_cast<std::uint32_t>(value)}, "").substr(4);
  };
  const auto bytes_of = [](const std::string& text) {
    return reinterpret_cast<const Bytef*>(text.data());
  };
  const auto chunk = [&](const std::string& body) {
    return big(body.size() - 4) + body + big(crc32(0, bytes_of(body), body.size()));
  };
  const std::size_t row = values.size() / height;
  std::string rows;
  for (int y = 0; y < height; ++y) rows += '\0' + values.substr(y * row, row);
  uLongf size = compressBound(rows.size());
  std::string stored(size, '\0');
  compress2(reinterpret_cast<Bytef*>(stored.data()), &size, bytes_of(rows), rows.size(), 0);
  const std::string exif =
      std::string("eXIfMM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1", 22) + big(turn << 16) + big(0);
  return "\x89PNG\r\n\x1a\n" +
         chunk("IHDR" + big(width) + big(height) + static_cast<char>(8 * row / width) + big(0)) +
         (turn == 0 ? "" : chunk(exif)) + chunk("IDAT" + stored.substr(0, size)) + chunk("IEND");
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
