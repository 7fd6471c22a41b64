#include <sys/resource.h>

#include <csignal>
#include <numeric>

#include "support/files.h"
#include "support/random.h"
#include "support/text.h"
#include "support/timing.h"
#include "tests/helpers/fixtures.h"

namespace mnisttrain {
namespace {

TEST(Text, NumbersHaveThreeDigitsAndUnits) {
  EXPECT_EQ(format_number(0.012345), "0.0123");
  EXPECT_EQ(format_number(9.9996), "10.0");
  EXPECT_EQ(format_number(999.4), "999");
  EXPECT_EQ(format_number(999.6), "1,000");
  EXPECT_EQ(format_number(999600), "999,600");
  EXPECT_EQ(format_number(-1234567.8), "-1,234,568");
  EXPECT_EQ(format_seconds(4.561e-6), "4.56 µs");
  EXPECT_EQ(format_seconds(0.99999), "1.00 s");
  EXPECT_EQ(format_bytes(3 << 20), "3.00 MiB");
}

TEST(Text, NumbersAreDecimalFiniteAndWhole) {
  EXPECT_EQ(parse_number<int>("010"), 10);
  EXPECT_EQ(parse_number<double>("1e-3"), 0.001);
  for (const char* bad : {"", "nan", "inf", "1x", "1e999"})
    EXPECT_FALSE(parse_number<double>(bad)) << bad;
}

TEST(Text, CsvCellsStayText) {
  EXPECT_EQ(csv_cell("plain"), "plain");
  EXPECT_EQ(csv_cell("a,\"b\""), "\"a,\"\"b\"\"\"");
  EXPECT_EQ(csv_cell("=1+1"), "'=1+1");
}

TEST(Timing, QuantilesInterpolate) {
  EXPECT_EQ(median({3, 1, 2}), 2);
  EXPECT_EQ(median({4, 1, 2, 3}), 2.5);
  EXPECT_EQ(quantile({5}, 1), 5);
}

// A stored run resumes on the batches that its seed stood for.
TEST(Random, AShuffleIsFisherYatesFromTheLastPlaceDown) {
  for (const int size : {0, 1, 2, 256, 257, 258, 1000}) {
    std::vector<int> items(size);
    std::iota(items.begin(), items.end(), 0);
    std::vector<int> expected = items;
    Random plain(7, Purpose::kShuffle), random = plain;
    for (int i = size - 1; i > 0; --i) std::swap(expected[i], expected[plain.below(i + 1)]);
    random.shuffle(items);
    EXPECT_EQ(items, expected);
    EXPECT_EQ(random.next(), plain.next());
  }
}

TEST(Random, ShufflesEveryItemToEveryPlaceEquallyOften) {
  Random random(1, Purpose::kShuffle);
  std::array<std::array<int, 4>, 4> counts{};
  for (int round = 0; round < 8000; ++round) {
    std::array items{0, 1, 2, 3};
    random.shuffle(items);
    for (int place = 0; place < 4; ++place) ++counts[place][items[place]];
  }
  for (const auto& place : counts)
    EXPECT_THAT(place, testing::Each(AllOf(testing::Gt(1850), testing::Lt(2150))));
}

// Makes writes fail past a size, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    std::signal(SIGXFSZ, SIG_IGN);
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() { ::setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_{};
};

TEST(Files, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const TempFolder folder;
  const std::string path = folder.write("file", "old");
  const auto write_too_much = [&] {
    const FileSizeLimit limit(10);
    write_file(path, std::string(100, 'x'));
  };
  EXPECT_THAT(error_of(write_too_much, Status::kFailed), HasSubstr(path));
  EXPECT_EQ(contents(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Files, AFailedAppendLeavesWholeLines) {
  const TempFolder folder;
  LineFile file(folder.write("log", "one\n"));
  file.append("two");
  const auto append_too_much = [&] {
    const FileSizeLimit limit(10);
    file.append("three");
  };
  error_of(append_too_much, Status::kFailed);
  EXPECT_EQ(contents(folder / "log"), "one\ntwo\n");
}

}  // namespace
}  // namespace mnisttrain
