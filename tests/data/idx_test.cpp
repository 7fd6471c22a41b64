#include "data/idx.h"

#include "tests/helpers/fixtures.h"

namespace mnisttrain {
namespace {

class IdxTest : public testing::Test {
 protected:
  Split read(const std::string& image_bytes, const std::string& label_bytes) const {
    return read_idx(folder.write("images", image_bytes), folder.write("labels", label_bytes));
  }
  std::string error_for(const std::string& image_bytes) const {
    std::string message = error_of([&] { read(image_bytes, labels); });
    EXPECT_THAT(message, HasSubstr(folder / "images"));
    return message;
  }

  TempFolder folder;
  Split split = noise_dataset(40, 1, 5, 7, 47).train;
  std::string images = idx_images(split);
  std::string labels = idx_labels(split);
};

TEST_F(IdxTest, ReadsPlainAndGzipByContent) {
  const std::string members = gzip(images.substr(0, 100)) + gzip(images.substr(100));
  for (const std::string& bytes :
       {images, gzip(images), gzip(gzip(images)), members, gzip(images) + std::string(9, 0)}) {
    const Split got = read(bytes, gzip(labels));
    EXPECT_EQ(got.height, 5);
    EXPECT_EQ(got.width, 7);
    EXPECT_EQ(got.pixels, split.pixels);
    EXPECT_EQ(got.labels, split.labels);
  }
}

TEST_F(IdxTest, NamesWhatIsWrong) {
  std::string bad_checksum = gzip(images);
  bad_checksum[bad_checksum.size() - 6] ^= 1;
  EXPECT_THAT(error_for(""), HasSubstr("is empty"));
  EXPECT_THAT(error_for(images.substr(0, 500)), HasSubstr("truncated"));
  EXPECT_THAT(error_for(gzip(images).substr(0, 500)), HasSubstr("truncated gzip"));
  EXPECT_THAT(error_for(bad_checksum), HasSubstr("damaged gzip"));
  EXPECT_THAT(error_for(images + "x"), HasSubstr("more data"));
  EXPECT_THAT(error_for(labels), HasSubstr("swapped"));
  EXPECT_THAT(error_for(idx({1, 1, 1}, "x")), HasSubstr("40 labels"));
  EXPECT_THAT(error_for(idx({40, 1, 1}, "", 0x0d)), HasSubstr("type 0x0d"));
  EXPECT_THAT(error_for("\n<!DOCTYPE html><html>"), HasSubstr("HTML page"));
  EXPECT_THAT(error_for("404: Not Found"), HasSubstr("404: Not Found"));
  EXPECT_THAT(error_for("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("Git LFS"));
}

TEST_F(IdxTest, RefusesAbsurdHeadersBeforeAllocating) {
  EXPECT_THAT(error_for(idx({4000000000, 28, 28}, "")), HasSubstr("4 GiB"));
  EXPECT_THAT(error_for(gzip(idx({4000000, 28, 28}, ""))), HasSubstr("200 times"));
  EXPECT_THAT(error_for(idx({1, 257, 256}, "")), HasSubstr("65536"));
  EXPECT_THAT(error_for(idx({0, 28, 28}, "")), HasSubstr("no examples"));
}

TEST_F(IdxTest, EveryTruncationIsRefused) {
  for (const std::string& whole : {images, gzip(images)}) {
    for (std::size_t size = 0; size < whole.size();
         size += size < 30 || size + 40 > whole.size() ? 1 : 29) {
      EXPECT_NE(error_for(whole.substr(0, size)), "") << size;
    }
  }
}

}  // namespace
}  // namespace mnisttrain
