#include "tests/helpers/parsers.h"

#include "tests/helpers/program.h"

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
  const TempFolder folder;
  const std::vector<std::string> samples = GetParam().samples();
  for (const std::string& sample : samples) GetParam().use(sample, folder.path());
  Random random(1, Purpose::kSyntheticData);
  int refused = 0;
  for (std::size_t round = 0; round < 1000; ++round) {
    const std::string bytes = damaged(samples[round % samples.size()], random);
    refused += GetParam().accepts(bytes, folder.path()) ? 0 : 1;
  }
  EXPECT_THAT(refused,
              AllOf(testing::Gt(GetParam().name == "source" ? 100 : 300), testing::Lt(1000)));
}

// Changed bytes seldom give a field another type.
TEST(Results, AFieldOfAnyValueIsReportedOrRefused) {
  const TempFolder folder;
  const std::vector<Parser> all = parsers();
  const Parser& parser = *std::ranges::find(all, "results", &Parser::name);
  const Json rows = json_lines(parser.samples().back());
  const Json fields = rows.flatten();
  const Json values = Json::parse(R"([null, true, "", "cuda", -1, 0, 1e-300, 1e308, 3e9, [], {}])");
  Random random(1, Purpose::kSyntheticData);
  int accepted = 0;
  for (int round = 0; round < 300; ++round) {
    const auto field = std::next(fields.begin(), random.below(static_cast<int>(fields.size())));
    Json changed = rows;
    changed[Json::json_pointer(field.key())] =
        values[random.below(static_cast<int>(values.size()))];
    std::string text;
    for (const Json& row : changed) text += json_line(row) + '\n';
    EXPECT_NO_THROW(accepted += parser.accepts(text, folder.path()) ? 1 : 0) << field.key();
  }
  EXPECT_THAT(accepted, AllOf(testing::Gt(0), testing::Lt(300)));
}

INSTANTIATE_TEST_SUITE_P(, ParserTest, testing::ValuesIn(parsers()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace mnisttrain
