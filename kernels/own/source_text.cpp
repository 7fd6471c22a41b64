#include "kernels/own/source_text.h"

#include <algorithm>
#include <map>

#include "kernels/own/tokens.h"
#include "support/text.h"

namespace mnisttrain::own {

bool is_always_cuda(const std::string& text) {
  std::string certain;
  int depth = 0;
  for (const std::string& line : split(text, '\n')) {
    // A header's guard does not count.
    const bool guard =
        line.starts_with("#ifndef") && line.find("CUDA") == std::string::npos && depth == 0;
    if (line.starts_with("#if") && !guard) ++depth;
    if (line.starts_with("#endif") && depth > 0) --depth;
    if (depth == 0) certain += line + '\n';
  }
  return has(tokenize(certain), "__global__") &&
         text.find("define __global__") == std::string::npos;
}

void read_comments(const std::string& text, KernelName& name, GemmOptions& options) {
  constexpr std::string_view kMark = "mnisttrain: --";
  const std::map<std::string, std::string*> values{{"signature", &options.signature},
                                                   {"pad", &options.pad},
                                                   {"block", &options.block},
                                                   {"cflags", &options.cflags},
                                                   {"function", &name.function}};
  for (const std::string& line : split(text, '\n')) {
    const std::size_t mark = line.find(kMark);
    if (mark == std::string::npos ||
        !(line.starts_with('/') || line.starts_with('*') || line.starts_with("\xef\xbb\xbf/")))
      continue;
    std::vector<std::string> words = split(
        line.substr(mark + kMark.size() - 2, line.find("*/", mark) - mark - kMark.size() + 2), ' ');
    std::erase(words, "");
    for (auto word = words.begin(); word != words.end();) {
      const std::string flag = *word++;
      if (flag == "--adds-to-c") {
        options.adds_to_c = true;
        continue;
      }
      const auto value = values.find(flag.substr(std::min<std::size_t>(2, flag.size())));
      if (value == values.end() || word == words.end()) {
        refuse(
            "{}: its comment has '{}', and takes --adds-to-c, or a value after --signature, --pad, "
            "--block, --function or --cflags",
            name.file, printable(flag));
      }
      const auto end = flag == "--cflags" ? words.end() : word + 1;
      if (value->second->empty()) *value->second = join({word, end}, " ");
      word = end;
    }
  }
}

void add_call_of_rung(std::string& text, KernelName& name, bool on_gpu) {
  constexpr std::string_view kFactory = "\nstd::unique_ptr<Gemm> ";
  const std::size_t at = text.rfind(kFactory), factory = at + kFactory.size();
  const bool wanted =
      name.function.empty() || name.function == "*" || name.function == "ladder_rung";
  if (at == std::string::npos || !wanted) return;
  name.function = "ladder_rung";
  text += fmt::format(R"(
#include <stdexcept>
namespace mnisttrain {{
void Gemm::operator()(const Product& p) {{ multiply(p); }}
void refuse_option(const std::string& why) {{ throw std::runtime_error(why); }}
void cannot_run(const std::string& why) {{ throw std::runtime_error(why); }}
}}
void ladder_rung(const mnisttrain::Product& p) {{
  static const auto rung = mnisttrain::{}({{.stream = {}}});
  (*rung)(p);
}}
)",
                      text.substr(factory, text.find('(', factory) - factory),
                      on_gpu ? "cudaStreamPerThread" : "nullptr");
}

}  // namespace mnisttrain::own
