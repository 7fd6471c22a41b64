#include "tests/helpers/parsers.h"

#include "tests/helpers/fixtures.h"

namespace mnisttrain {
namespace {

std::string damaged(std::string bytes, Random& random) {
  constexpr std::string_view kTelling("0129-.e\",;[{(x\n\xff\0", 17);
  for (int changes = 1 + random.below(3); changes > 0 && !bytes.empty(); --changes) {
    const int at = random.below(static_cast<int>(bytes.size()));
    const char byte = kTelling[random.below(kTelling.size())];
    const int kind = random.below(8);
    if (kind == 0) bytes.erase(at, 1 + random.below(8));
    if (kind == 1) bytes.insert(at, 1 + random.below(12), byte);
    if (kind == 2) bytes.resize(at);
    if (kind > 2) bytes[at] = byte;
  }
  return bytes;
}

class ParserTest : public testing::TestWithParam<Parser> {};

TEST_P(ParserTest, DamagedInputIsReadWholeOrRefused) {
  if (!HAS_ZIP && GetParam().name == "npz") GTEST_SKIP() << "built without libzip";
  const TempFolder folder;
  const std::vector<std::string> samples = GetParam().samples();
  for (const std::string& sample : samples) GetParam().use(sample, folder.path());
  Random random(1, Purpose::kSyntheticData);
  int refused = 0;
  for (std::size_t round = 0; round < 1000; ++round) {
    const std::string bytes = damaged(samples[round % samples.size()], random);
    refused += GetParam().accepts(bytes, folder.path()) ? 0 : 1;
  }
  EXPECT_THAT(refused, AllOf(testing::Gt(300), testing::Lt(1000)));
}

INSTANTIATE_TEST_SUITE_P(, ParserTest, testing::ValuesIn(parsers()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace mnisttrain
