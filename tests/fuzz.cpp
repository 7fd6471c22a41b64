// libFuzzer's entry points: mnisttrain_fuzz PARSER CORPUS [libFuzzer's flags]. A new corpus folder
// starts with the parser's samples.
#include <algorithm>

#include "tests/helpers/fixtures.h"
#include "tests/helpers/parsers.h"

namespace {

mnisttrain::Parser chosen;  // libFuzzer passes no context

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace mnisttrain;
  char** const words = *argv;
  const std::vector<Parser> all = parsers();
  const auto found = std::ranges::find(all, *argc < 3 ? "" : words[1], &Parser::name);
  if (found == all.end()) {
    std::fputs("usage: mnisttrain_fuzz idx|csv|npz|png|safetensors|results|config|source CORPUS\n",
               stderr);
    std::exit(2);
  }
  chosen = *found;
  if (const Path corpus = words[2]; !std::filesystem::exists(corpus)) {
    prepare_folder(corpus);
    int count = 0;
    for (const std::string& sample : chosen.samples())
      write_file(corpus / fmt::format("sample-{}", ++count), sample);
  }
  std::rotate(words + 1, words + 2, words + (*argc)--);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  static const mnisttrain::TempFolder folder;
  chosen.accepts({bytes, size}, folder.path());
  return 0;
}
