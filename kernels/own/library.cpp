#include "kernels/own/library.h"

#include <cxxabi.h>

#include <algorithm>

#include "support/program.h"
#include "support/text.h"

namespace mnisttrain::own {
namespace {

// On x86-64 and ARM64, integers and pointers take the same registers and stack slots whatever their
// width, and floats take registers of their own. So one type of call serves every signature.
std::function<Entry> entry_of(const SharedLibrary& library, const std::string& symbol) {
  using W = long long;
  auto* function =
      library.get<void(W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, float, float)>(symbol.c_str());
  return [function](const W* w, const float* scalars, const unsigned* /*launch*/) {
    function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13],
             w[14], scalars[0], scalars[1]);
    return nullptr;
  };
}

std::vector<std::string> declarations_of(const std::string& symbol, const std::string& signature) {
  const std::shared_ptr<char> cpp(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                  std::free);
  if (symbol.starts_with("_Z") && cpp)
    return {std::string(cpp.get()).substr(std::string_view(cpp.get()).find('('))};
  if (symbol == "cblas_sgemm")
    return {"(int, int, int, int, int, int, float, float*, int, float*, int, float, float*, int)"};
  if (symbol == "sgemm_")
    return {
        "(char*, char*, int*, int*, int*, float*, float*, int*, float*, int*, float*, float*, "
        "int*, long, long)"};
  if (signature.empty())
    return {"(float*, float*, float*, int, int, int)", "(int, int, int, float*, float*, float*)"};
  std::vector<std::string> types = Reading::parse(signature).roles;
  constexpr std::array kTypes{"float*", "int", "float", "cudaStream_t",
                              "Product"};  // of the first Kinds
  for (std::string& role : types) role = kTypes[static_cast<int>(kind_of(role))];
  return {"(" + join(types) + ")"};
}

// A BLAS has thousands of functions, so its own name for the matmul comes first.
std::vector<std::string> symbols_of(const SharedLibrary& library, const std::string& wanted) {
  for (const std::string& name :
       wanted.empty() ? split("cblas_sgemm,sgemm_") : std::vector{wanted}) {
    if (library.find<void()>(name.c_str()) != nullptr) return {name};
  }
  std::vector<std::string> symbols;
  const auto nm = find_program("nm");
  if (!nm)
    refuse("listing the functions of {0} needs nm; name a C function, as in --gemm {0}:matmul",
           library.file());
  for (const std::string& line :
       split(run_program({*nm, "--dynamic", "--defined-only", library.file()}, ".", 120, 1 << 24)
                 .output,
             '\n')) {
    const std::vector<std::string> cells = split(line, ' ');
    if (cells.size() != 3 || cells[1] != "T" || cells[2] == "main") continue;
    const bool mangled = cells[2].starts_with("_Z");
    const bool named =
        wanted.empty()
            ? mangled || !cells[2].starts_with('_')
            : mangled && cells[2].find(fmt::format("{}{}", plain_name(wanted).size(),
                                                   plain_name(wanted))) != std::string::npos;
    // nvcc leaves a stub for each kernel, and a function with the kernel's name that calls it.
    if (named && cells[2].find("__device_stub") == std::string::npos) symbols.push_back(cells[2]);
  }
  return symbols;
}

}  // namespace

std::vector<Loaded> find_in_library(const SharedLibrary& library, const std::string& wanted,
                                    const std::string& signature) {
  std::vector<Loaded> forms;
  std::set<std::string> names;
  for (const std::string& symbol : symbols_of(library, wanted)) {
    for (const std::string& list : declarations_of(symbol, signature)) {
      for (Function function : read_declarations("void f" + list + "{}").functions) {
        function.name = symbol;
        if (readings_of(function).empty() && signature.empty()) continue;
        forms.push_back({function, entry_of(library, symbol)});
        names.insert("\n  --gemm " + shell_word(library.file() + ':' + symbol));
      }
    }
  }
  if (names.empty())
    refuse("{} has no function {}", library.file(),
           wanted.empty() ? "that could be a matmul" : wanted);
  if (names.size() > 1)
    refuse(
        "{} has several functions that could be the matmul; name one:{}", library.file(),
        join({names.begin(), std::next(names.begin(), std::min<int>(std::ssize(names), 20))}, ""));
  return forms;
}

}  // namespace mnisttrain::own
