#include "kernels/own/choice.h"

#include <algorithm>

#include "kernels/own/reading.h"
#include "support/text.h"

namespace mnisttrain::own {
namespace {

// Refuses a function whose matrices are of another type, with a wrapper that passes ours to it.
void offer_wrapper(Function function, const std::string& file) {
  for (const Kind kind : {Kind::kDoubles, Kind::kRows, Kind::kStruct}) {
    const std::vector<int> places = function.places_of(kind);
    if (places.size() < 2 + (kind == Kind::kStruct ? 0U : 1U)) continue;
    for (const int place : places) function.parameters[place].kind = Kind::kMatrix;
    const std::vector<Reading> readings = readings_of(function);
    if (readings.empty() && kind != Kind::kStruct) continue;
    const std::map<std::string, std::string> values{{"A", "a"},     {"B", "b"},    {"C", "c"},
                                                    {"alpha", "1"}, {"beta", "0"}, {"lda", "k"},
                                                    {"ldb", "n"},   {"ldc", "n"},  {"size", "n"}};
    std::vector<std::string> arguments = readings.empty() ? split("A,B,C") : readings[0].roles;
    const bool square = std::ranges::count(arguments, "size") > 0;
    for (std::string& role : arguments) role = values.contains(role) ? values.at(role) : role;
    const std::string call = fmt::format("{}({});", function.name, join(arguments));
    const char* type = kind == Kind::kDoubles ? "double"
                       : kind == Kind::kRows  ? "float**"
                                              : "struct or class";
    const std::string body =
        kind == Kind::kDoubles
            ? "double *a = (double*)__builtin_calloc(m*k + k*n + m*n, 8), *b = a + m*k, *c = b + "
              "k*n; "
              "for (long i = 0; i < m*k + k*n; i++) a[i] = i < m*k ? A[i] : B[i - m*k];\n  " +
                  call + " for (long i = 0; i < m*n; i++) C[i] = c[i]; __builtin_free(a); }"
        : kind == Kind::kRows ? "float *a[m], *b[k], *c[m]; for (long i = 0; i < m; i++) a[i] = A "
                                "+ i*k, c[i] = C + i*n;\n"
                                "  for (long i = 0; i < k; i++) b[i] = B + i*n; " +
                                    call + " }"
                              : "Matrix a = {A, m, k}, b = {B, k, n}, c = {C, m, n};  // your "
                                "type, in the order of its fields\n  " +
                                    call + " }";
    refuse(
        "{} in {} takes {} matrices, and training needs flat arrays of float. {} after it:\n"
        "void flat_matmul(float* A, float* B, float* C, {}\n  {}",
        function.name, file, type,
        kind == Kind::kStruct ? "Adapt this to your type, and paste it" : "Paste this",
        square ? "long n) { long m = n, k = n;" : "long m, long n, long k) {", body);
  }
}

bool launches(const std::set<std::string>& reached) {
  return std::ranges::any_of(reached, [](const std::string& word) {
    return word == "<<<" || word.starts_with("cudaLaunch") || word.starts_with("cublas") ||
           word == "cutlass" || word == "thrust";
  });
}

}  // namespace

Function choose_function(const Declarations& source, const Source& request) {
  const std::string &file = request.file, &wanted = request.function;
  const bool on_gpu = !request.architecture.empty();
  std::vector<Function> named = source.functions;
  std::erase_if(named, [&](const Function& f) {
    return f.is_device || (!wanted.empty() && plain_name(f.name) != plain_name(wanted));
  });
  std::vector<Function> candidates = named;
  std::erase_if(candidates, [&](const Function& f) {
    const bool stated = !wanted.empty() || f.parameters.size() == request.stated_parameters;
    return (readings_of(f).empty() && !(stated && f.places_of(Kind::kMatrix).size() == 3)) ||
           (on_gpu && !f.is_global && !launches(source.reached_from(f.name)));
  });
  // A comparison of results returns its verdict, and a helper or a launched kernel is mentioned.
  const auto prefer = [&](const auto& is_better) {
    std::vector<Function> better;
    std::ranges::copy_if(candidates, std::back_inserter(better), is_better);
    if (!better.empty()) candidates = better;
  };
  prefer([](const Function& f) { return f.returns_void; });
  prefer([&](const Function& f) {
    return std::ranges::none_of(candidates, [&](const Function& other) {
      return other.name != f.name && source.reached_from(other.name).contains(plain_name(f.name));
    });
  });

  if (candidates.empty()) {
    for (const Function& function : named) offer_wrapper(function, file);
    std::vector<std::string> names;
    for (const Function& function : source.functions) names.push_back(function.name);
    refuse(
        "{} has no {}function{} that takes three float pointers and their sizes\n"
        "It defines {}. A matmul looks like: void matmul(const float* A, const float* B, float* C, "
        "int M, int N, int K)",
        file, on_gpu ? "kernel or launching " : "", wanted.empty() ? "" : " " + wanted,
        names.empty() ? "no function outside a class" : join(names));
  }
  if (candidates.size() > 1) {
    std::string choices;
    for (const Function& f : candidates) choices += "\n  --gemm " + shell_word(file + ':' + f.name);
    refuse(
        "{} has several functions that could be the matmul; name one, here or in a comment \"// "
        "mnisttrain: --function NAME\":{}",
        file, choices);
  }
  Function chosen = candidates[0];
  chosen.name += wanted.substr(std::min(wanted.find('<'), wanted.size()));
  return chosen;
}

std::string unrecordable_call(const Declarations& source, const Function& function) {
  // The waits are among these because compile.cpp makes them do nothing while a graph is recorded.
  const std::vector<std::string> harmless = split(
      "cudaDeviceSynchronize,cudaThreadSynchronize,cudaStreamSynchronize,cudaGetLastError,"
      "cudaPeekAtLastError,cudaGetErrorString,cudaGetErrorName,cudaMemset,cudaMemsetAsync,"
      "cudaFuncSetAttribute,cudaGetDevice,cudaDeviceGetAttribute,cudaLaunchKernel,"
      "cudaLaunchKernelEx");
  for (const std::string& word : source.reached_from(function.name)) {
    std::string name = word.substr(0, word.find_first_of("_("));  // macros add endings such as _v2
    const bool of_cuda =
        word.ends_with('(') && (name.starts_with("cuda") || name.starts_with("cublas"));
    const bool users = source.words.contains(word.substr(0, word.size() - 1));
    if (word == "thrust" || (of_cuda && !users && std::ranges::count(harmless, name) == 0))
      return name;
  }
  return "";
}

}  // namespace mnisttrain::own
