#include "kernels/own/build.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstring>

#include "kernels/own/embedded_headers.h"
#include "kernels/own/shim.h"
#include "support/machine.h"
#include "support/sha256.h"
#include "support/text.h"

namespace mnisttrain::own {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostHashedBytes = 16 << 20, kMostWarnings = 3;
constexpr int kShimVersion = 3;  // raise it when shim.cpp writes other code

// What tells one version of a file from another. A large library's size and date must do.
std::string stamp_of(const Path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return "";
  if (fs::file_size(path) <= kMostHashedBytes) return sha256_hex(read_file(path, kMostHashedBytes));
  return fmt::format("{} {}", fs::file_size(path),
                     fs::last_write_time(path).time_since_epoch().count());
}

// Each text that stands between those two on a line of a compiler's messages.
std::set<std::string> quoted_in(const std::string& output, std::string_view before,
                                std::string_view after) {
  std::set<std::string> found;
  for (const std::string& line : split(output, '\n')) {
    const std::size_t start = line.find(before), first = start + before.size();
    const std::size_t end = start == std::string::npos ? start : (line + '\n').find(after, first);
    if (end != std::string::npos) found.insert(line.substr(first, end - first));
  }
  return found;
}

std::string plain_name_of_symbol(const std::string& symbol) {
  const std::shared_ptr<char> name(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                   std::free);
  if (!symbol.starts_with("_Z") || !name) return symbol;
  const std::string text = name.get(), front = text.substr(0, text.find_first_of("(<["));
  return plain_name(front.substr(front.rfind(' ') + 1));
}

bool launches(const std::set<std::string>& reached) {
  return std::ranges::any_of(reached, [](const std::string& word) {
    return word == "<<<" || word.starts_with("cudaLaunch") || word.starts_with("cublas") ||
           word == "cutlass" || word == "thrust";
  });
}

// A call that a CUDA graph cannot hold; empty if there is none.
std::string unrecordable_call(const Scan& scan, const std::set<std::string>& reached) {
  // The waits are among these because shim/for_cuda.h makes them do nothing while a graph is
  // recorded.
  const std::vector<std::string> harmless = split(
      "cudaGetLastError,cudaPeekAtLastError,cudaGetErrorString,cudaGetErrorName,cudaMemset,"
      "cudaMemsetAsync,cudaFuncSetAttribute,cudaGetDevice,cudaDeviceGetAttribute,cudaLaunchKernel,"
      "cudaLaunchKernelEx");
  for (const std::string& word : reached) {
    std::string name = word.substr(0, word.find_first_of("_("));  // macros add endings such as _v2
    const bool of_cuda =
        word.ends_with('(') && (name.starts_with("cuda") || name.starts_with("cublas"));
    const bool users = scan.words.contains(word.substr(0, word.size() - 1));
    if (word == "thrust" || (of_cuda && !users && std::ranges::count(harmless, name) == 0))
      return name;
  }
  return "";
}

// One build, from the preprocessor to the record that the cache keeps.
class Builder {
 public:
  explicit Builder(const KernelFile& file) : file_(file), workshop_(file) {}

  Json run(const std::string& wanted, const Path& record_path) {
    require_success(workshop_.preprocess());
    const std::string preprocessed = read_file(workshop_.path("preprocessed"), 1 << 28);
    scan_ = scan(preprocessed);
    entries_ = plan_entries(scan_, wanted);
    compile();
    link();

    Json record{{"inputs", inputs()},
                {"warnings", warnings_},
                {"defined", Json::array()},
                {"functions", Json::array()}};
    for (const Definition& function : scan_.functions) record["defined"].push_back(function.name);
    for (const ShimEntry& entry : entries_) record["functions"].push_back(describe(entry));
    // The loader knows a library by its path, so each version gets its own.
    record["stamp"] = stamp_of(workshop_.path("kernel.so"));
    record["library"] = sha256_hex(record_path.string() + json_line(record)) + ".so";
    fs::rename(workshop_.path("kernel.so"), record_path.parent_path() / record["library"]);
    return record;
  }

 private:
  void require_success(const ProgramResult& result) {
    if (result.succeeded) return;
    workshop_.require_working_compiler();
    std::set<std::string> missing = quoted_in(result.output, "fatal error: ", ": No such file");
    missing.merge(quoted_in(result.output, "fatal error: '", "' file not found"));
    const bool is_header =
        lowercase(Path(file_.path).extension().string()).find('h') != std::string::npos;
    const char* advice = !missing.empty() ? "\nName that header's folder with --cflags=-IFOLDER"
                         : is_header ? "\nIf it relies on a file that includes it, give that file"
                                     : "";
    BuildError error(fmt::format("{} does not compile:\n{}{}", file_.path,
                                 workshop_.for_user(result.output), advice));
    error.flags = file_.flags;
    if (!missing.empty()) error.missing_header = *missing.begin();
    error.forgotten = quoted_in(result.output, "forget to '#include <", ">");
    throw error;
  }

  // An entry that does not compile is left out, and keeps the compiler's reason.
  void compile() {
    while (true) {
      const ProgramResult result = workshop_.compile(write_shim(entries_, file_.language));
      if (result.succeeded) return keep_warnings(result.output);
      if (!leave_out_named_entries(result.output)) require_success(result);
    }
  }

  bool leave_out_named_entries(const std::string& output) {
    const auto named = [&](const std::string& place) {
      return output.find(place) != std::string::npos;
    };
    bool any = false;
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      ShimEntry& entry = entries_[i];
      for (std::size_t j = 0; j < entry.launches.size(); ++j) {
        if (entry.launches[j].block.empty() ||
            !named(fmt::format("mnisttrain-launch-{}-{}.", i, j)))
          continue;
        entry.launches[j] = {};
        any = true;
      }
      if (!entry.problem.empty() || !named(fmt::format("mnisttrain-entry-{}.", i))) continue;
      std::string reason = workshop_.for_user(output);
      if (const auto errors = quoted_in(output, "error: ", "\n");
          reason.find("error:") == std::string::npos && !errors.empty())
        reason = *errors.begin();
      entry.problem = fmt::format("{} cannot be called:\n{}", entry.name, reason);
      any = true;
    }
    return any;
  }

  void keep_warnings(const std::string& output) {
    for (const std::string& line : split(output, '\n')) {
      const std::string text = workshop_.for_user(line);
      if (line.find("users-") < 3 && line.find(": warning") != std::string::npos && !text.empty() &&
          warnings_.size() < kMostWarnings && std::ranges::count(warnings_, text) == 0)
        warnings_.push_back(text);
    }
  }

  static std::set<std::string> undefined_in(const ProgramResult& result) {
    std::set<std::string> symbols = quoted_in(result.output, "undefined reference to `", "'");
    symbols.merge(quoted_in(result.output, "undefined symbol: ", "\n"));
    return symbols;
  }

  // A header x.h, or one in a folder x, usually goes with a library x.
  std::vector<std::string> libraries_of_headers() const {
    const std::map<std::string, std::string> others{
        {"cblas", "openblas,blas"}, {"mkl", "mkl_rt"}, {"cudaTypedefs", "cuda"}};
    std::set<std::string> names;
    for (const Path header : scan_.libraries) {
      const std::string stem = replace_all(header.stem().string(), "_v2", "");
      for (const std::string& name : split(others.contains(stem) ? others.at(stem) : stem))
        names.insert("-l" + name);
      names.insert("-l" + header.parent_path().filename().string());
    }
    return {names.begin(), names.end()};
  }

  void link() {
    std::vector<std::string> flags{"-lm"};
    const auto relink = [&](const std::vector<std::string>& more) {
      flags.insert(flags.end(), more.begin(), more.end());
      linked_ = workshop_.link(flags);
    };
    const std::string object = read_file(workshop_.path("unit.o"), 1 << 30);
    const bool openmp = object.find("omp_") != std::string::npos ||
                        object.find("OMP_") != std::string::npos ||
                        object.find("__kmpc_") != std::string::npos;
    if (openmp && file_.language != ".cu") flags.emplace_back("-fopenmp");
    const std::vector<std::string> needed = flags;
    relink({});
    if (!undefined_in(linked_).empty()) {
      relink(libraries_of_headers());
      for (const std::string& name :
           quoted_in(replace_all(linked_.output, ": No such", "\n"), "cannot find -l", "\n"))
        std::erase(flags, "-l" + name);
      if (!linked_.succeeded) relink({});
    }
    if (const std::set<std::string> symbols = undefined_in(linked_); !symbols.empty())
      relink(stand_ins_for(symbols));
    if (linked_.succeeded) return;
    workshop_.require_working_compiler(needed);
    std::vector<std::string> lines = split(workshop_.for_user(linked_.output), '\n');
    std::erase_if(lines,
                  [](const std::string& line) { return line.find(' ') == std::string::npos; });
    refuse("{} does not link:\n{}", file_.path, join(lines, "\n"));
  }

  // What is missing need not stop the functions that never reach it, so it is given the address 0.
  std::vector<std::string> stand_ins_for(const std::set<std::string>& symbols) {
    std::vector<std::string> flags;
    for (const std::string& symbol : symbols) {
      undefined_.insert(plain_name_of_symbol(symbol));
      flags.insert(flags.end(), {"-Xlinker", fmt::format("--defsym={}=0", symbol)});
    }
    // A global variable's constructor would need it as soon as the library is loaded.
    std::set<std::string> explained;
    for (const ShimEntry& entry : entries_)
      explained.merge(undefined_among(scan_.reached_from(entry.definition->owner)));
    if (explained == undefined_ && undefined_among(scan_.reached_from("")).empty()) return flags;
    throw undefined_error(file_.path, file_.flags, undefined_);
  }

  std::set<std::string> undefined_among(const std::set<std::string>& words) const {
    std::set<std::string> found;
    std::ranges::set_intersection(undefined_, words, std::inserter(found, found.end()));
    return found;
  }

  // The headers of every source, and what the linker has read.
  Json inputs() const {
    std::set<std::string> names = scan_.files;
    for (const std::string& source : workshop_.other_sources()) {
      workshop_.run(workshop_.command(), {"-E", source, "-o", "other"});
      names.merge(scan(read_file(workshop_.path("other"), 1 << 28)).files);
    }
    for (const std::string& line : split(linked_.output, '\n')) names.insert(line);
    Json stamps = Json::array();
    for (const std::string& name : names) {
      const std::string path = workshop_.real_path(name), stamp = stamp_of(path);
      if (!stamp.empty()) stamps.push_back({path, stamp});
    }
    return stamps;
  }

  Json describe(const ShimEntry& entry) const {
    const Definition& function = *entry.definition;
    const std::set<std::string> reached = scan_.reached_from(function.owner);
    const std::vector<std::string> sharing =
        split("for,loop,sections,single,master,masked,task,critical,atomic,get_thread_num");
    Json about{{"name", entry.name},
               {"problem", entry.problem},
               {"lacks_arguments",
                !function.template_parameters.empty() && entry.template_arguments.empty()},
               {"undefined", undefined_among(reached)},
               {"parameters", Json::array()},
               {"calls", Json::array()},
               {"unrecordable", unrecordable_call(scan_, reached)},
               {"launches", launches(reached)},
               {"shared", reached.contains("shared") || reached.contains("__shared__")},
               {"extern", reached.contains("extern")},
               {"openmp", reached.contains("omp_parallel")},
               {"shares_work",
                std::ranges::any_of(
                    sharing, [&](const auto& word) { return reached.contains("omp_" + word); })},
               {"global", function.is_global},
               {"thread_y", reached.contains("threadIdx.y")},
               {"blocks", entry.launches.size()}};
    for (const Declared& p : std::span(function.parameters).first(entry.parameters))
      about["parameters"].push_back(Json::array({p.text, p.name}));
    for (const Definition& other : scan_.functions) {
      if (reached.contains(other.name)) about["calls"].push_back(other.name);
    }
    return about;
  }

  const KernelFile& file_;
  Workshop workshop_;
  Scan scan_;
  std::vector<ShimEntry> entries_;
  std::vector<std::string> warnings_;
  ProgramResult linked_;
  std::set<std::string> undefined_;
};

// A header that is no C may be C++. If it is neither, the shorter complaint is the likelier one.
Json build_anew(const KernelFile& file, const std::string& wanted, const Path& record_path) {
  try {
    return Builder(file).run(wanted, record_path);
  } catch (const BuildError& as_c) {
    if (file.language != ".c" || lowercase(file.path).ends_with(".c")) throw;
    KernelFile cpp = file;
    cpp.language = ".cpp";
    try {
      return Builder(cpp).run(wanted, record_path);
    } catch (const BuildError& as_cpp) {
      const bool lacks_cpp_header =
          !as_c.missing_header.empty() && as_c.missing_header != as_cpp.missing_header;
      if (lacks_cpp_header || std::strlen(as_cpp.what()) < std::strlen(as_c.what())) throw;
    }
    throw;
  }
}

// Of all but the files that it reads, whose stamps are in the record.
std::string key_of(const KernelFile& file, const std::string& wanted) {
  const std::vector<std::string> command = compiler_command(file);
  std::vector<std::string> parts{
      file.text,
      fs::absolute(file.path),
      file.path,
      wanted.find('<') == std::string::npos ? "" : wanted,
      join(command),
      cpu_name() + cpu_features(),
      fmt::format("{} {}", version(), kShimVersion),
      fs::canonical(command[0]),
      std::to_string(fs::last_write_time(command[0]).time_since_epoch().count())};
  for (const char* name : {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "CXX"})
    parts.push_back(environment(name).value_or(""));
  for (const auto& [name, text] : kEmbeddedHeaders) parts.emplace_back(text);
  return sha256_hex(join(parts, "\n"));
}

// A record is CBOR, since a path may be any bytes. Null if it is missing, damaged or out of date.
Json current_record(const Path& path) try {
  const Json record = Json::from_cbor(read_file(path, 1 << 26));
  const auto unchanged = [](const Json& input) {
    return input.at(1) == stamp_of(input.at(0).get<std::string>());
  };
  const bool current =
      record.at("stamp") == stamp_of(path.parent_path() / record.at("library")) &&
      std::all_of(record.at("inputs").begin(), record.at("inputs").end(), unchanged);
  return current ? record : Json();
} catch (const std::exception&) {
  return {};
}

}  // namespace

BuildError undefined_error(const std::string& file, const std::string& flags,
                           const std::set<std::string>& names) {
  BuildError error(
      fmt::format("{} uses {}, which it does not define\nName the other source file or the library "
                  "with --cflags",
                  file, join_in_prose({names.begin(), names.end()})));
  error.flags = flags;
  error.undefined = names;
  return error;
}

Build build(const KernelFile& file, const std::string& wanted) {
  const Path path = kernel_cache() / (key_of(file, wanted) + ".record");
  Json record = current_record(path);
  if (record.is_null()) {
    record = build_anew(file, wanted, path);
    std::string bytes;
    Json::to_cbor(record, bytes);
    keep_in_cache(path, bytes);
  }
  Build result{path.parent_path() / record["library"],
               record["functions"],
               record["defined"],
               record["warnings"],
               {file.path}};
  std::set<std::string> stamps{sha256_hex(file.text), file.flags};
  for (const Json& input : record["inputs"]) {
    result.inputs.push_back(input[0]);
    stamps.insert(input[1].get<std::string>());
  }
  result.version = sha256_hex(join({stamps.begin(), stamps.end()})).substr(0, 12);
  return result;
}

void keep_in_cache(const Path& path, const std::string& bytes) {
  try {
    write_file(path, bytes);
  } catch (const Error& error) {
    fail(Status::kUnavailable, "{}", error.what());
  }
}

}  // namespace mnisttrain::own
