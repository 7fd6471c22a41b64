#include "kernels/own/own.h"

#include <dlfcn.h>

#include <algorithm>
#include <bit>

#include "kernels/own/gpu.h"
#include "kernels/own/library.h"
#include "kernels/worker/watch.h"
#include "support/arithmetic.h"
#include "support/sha256.h"
#include "support/text.h"

namespace mnisttrain {
namespace own {
namespace {

constexpr std::size_t kMaxSourceBytes = 4 << 20, kMaxLibraryBytes = 1 << 30;
constexpr int kMaxKernelsInFolder = 1000;

bool is_library(const std::string& file) {
  return file.ends_with(".so") ||
         (file.find(".so.") != std::string::npos && std::isdigit(file.back()) != 0);
}

bool has_kernel_ending(const std::string& file) {
  return is_library(file) || !language_of(file).empty() || file.ends_with(".py");
}

bool is_header(const Path& file) {
  return !language_of(file).empty() && file.extension().string().find('h') != std::string::npos;
}

// FILE and FUNCTION; both are empty for a name of another form.
std::pair<std::string, std::string> split_name(const std::string& name) {
  if (has_kernel_ending(name)) return {name, ""};
  for (std::size_t colon = 0; (colon = name.find(':', colon + 1)) != std::string::npos;) {
    if (has_kernel_ending(name.substr(0, colon)))
      return {name.substr(0, colon), name.substr(colon + 1)};
  }
  return {};
}

std::string contents_of(const std::string& file) {
  return read_file(file, is_library(file) ? kMaxLibraryBytes : kMaxSourceBytes);
}

// Fills in what the flags leave open from lines such as "// mnisttrain: --pad 32 --adds-to-c".
void read_comments(Source& source, GemmOptions& options) {
  constexpr std::string_view kMark = "mnisttrain: --";
  const std::map<std::string, std::string*> values{{"signature", &options.signature},
                                                   {"pad", &options.pad},
                                                   {"block", &options.block},
                                                   {"cflags", &options.cflags},
                                                   {"function", &source.function}};
  for (const std::string& line : split(source.text, '\n')) {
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
            source.file, printable(flag));
      }
      const auto end = flag == "--cflags" ? words.end() : word + 1;
      if (value->second->empty()) *value->second = join({word, end}, " ");
      word = end;
    }
  }
}

// A copy of one of our rungs has a class and its factory, and no function to call. This adds one,
// and what the rung takes from our library.
void add_call_of_factory(Source& source, bool on_gpu) {
  constexpr std::string_view kFactory = "\nstd::unique_ptr<Gemm> ";
  const std::size_t at = source.text.rfind(kFactory), name = at + kFactory.size();
  if (at == std::string::npos || !source.function.empty()) return;
  source.function = "ladder_rung";
  source.text += fmt::format(R"(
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
                             source.text.substr(name, source.text.find('(', name) - name),
                             on_gpu ? "cudaStreamPerThread" : "nullptr");
}

Abilities abilities_of(const Reading& reading, const GemmOptions& options) {
  const bool blas = reading.has("transa") && reading.has("transb");
  // The tutorials that have leading dimensions and no beta all add to C.
  const bool adds = !reading.has("beta") && (options.adds_to_c || reading.has("ldc"));
  return {blas || reading.has("product"),
          false,
          reading.has("lda") && reading.has("ldb") && reading.has("ldc"),
          reading.has("alpha"),
          reading.has("beta"),
          adds,
          reading.has("size"),
          parse_pad(options.pad),
          reading.column_major};
}

std::string describe(const Candidate& chosen, const Abilities& can) {
  const auto& [loaded, reading] = chosen;
  const std::string call = fmt::format("{}({})", loaded.function.name, join(reading.roles));
  if (reading.has("product")) return call + ", mnisttrain's own form";
  std::string text =
      fmt::format("{}, {}-major, with {}", call, reading.column_major ? "column" : "row",
                  can.square ? "square matrices only" : "A m×k and B k×n");
  if (can.adds) text += "; it is given zeros in C, to add to";
  if (loaded.function.is_global) {
    const auto& [threads, cells] = loaded.block;
    text += fmt::format("; launched in blocks of {}×{} threads, {}, with x along the {}",
                        threads[0], threads[1],
                        threads == cells ? "a thread a cell"
                                         : fmt::format("each for {}×{} cells", cells[0], cells[1]),
                        reading.x_rows ? "rows" : "columns");
  }
  if (can.multiple != 1)
    text += "; sizes padded to " +
            (can.multiple == 0 ? "powers of two" : fmt::format("multiples of {}", can.multiple));
  return text;
}

// `memo` is where the experiment's result is kept, if anywhere.
Candidate choose_reading(const std::vector<Loaded>& forms, const GemmOptions& options,
                         const Path& memo, Device& device) {
  if (!options.signature.empty() && options.signature != kByNames) {
    const Reading stated = Reading::parse(options.signature);
    require_match(stated, forms[0].function);
    return {forms[0], stated};
  }
  std::vector<Candidate> candidates;
  for (const Loaded& form : forms) {
    for (const Reading& reading : readings_of(form.function)) candidates.push_back({form, reading});
  }
  if (candidates.empty())
    refuse("the parameters of {} have no known form; say what they are with --signature",
           forms[0].function.name);
  if (candidates.size() == 1 || options.signature == kByNames) return candidates[0];
  if (std::filesystem::exists(memo)) return {forms[0], Reading::parse(read_file(memo, 4096))};
  // Most kernels that need whole tiles get them.
  const int pad = parse_pad(options.pad);
  const auto [place, cut_short] = find_reading(candidates, round_up(128, std::max(pad, 1)), device);
  if (!memo.empty() && !cut_short) write_file(memo, candidates[place].reading.text());
  return candidates[place];
}

SharedLibrary load(const Path& path, int threads) {
  std::optional<SharedLibrary> library;
  try {
    const Watchdog watchdog(Shape{});  // its constructors run now
    library.emplace(std::vector{path.string()}, "it cannot be loaded");
  } catch (const Error& error) {
    refuse("{}", error.what());
  }
  for (const char* name : {"omp_set_num_threads", "openblas_set_num_threads"}) {
    if (auto* set = library->find<void(int)>(name)) set(threads);
  }
  Dl_info info{};
  if (Watch* watch = current_watch();
      watch != nullptr && ::dladdr(library->find<void>(kEntryName), &info) != 0) {
    watch->library[path.string().copy(watch->library.data(), watch->library.size() - 1)] = 0;
    watch->library_base = static_cast<const char*>(info.dli_fbase);
  }
  return *library;
}

std::unique_ptr<Gemm> make_adapter(const std::string& name, GemmSetup setup) {
  GemmOptions& options = setup.options;
  const auto [file, function] = split_name(name);
  const bool on_gpu = setup.device->kind() == DeviceKind::kCuda;
  Source source{file, function, contents_of(file), "",
                on_gpu ? setup.device->facts().at("architecture") : ""};
  Facts facts{{"source_sha256", sha256_hex(source.text)}};
  std::vector<Loaded> forms;
  std::string unrecordable = "it was built without mnisttrain's flags";
  Path memo;
  if (is_library(file)) {
    forms = find_in_library(load(std::filesystem::absolute(file), setup.threads), function,
                            options.signature == kByNames ? "" : options.signature);
  } else {
    if (source.text.find('\0') != std::string::npos)
      refuse("{} is not UTF-8 text, as a compiler needs; save it as that", file);
    read_comments(source, options);
    add_call_of_factory(source, on_gpu);
    source.flags = options.cflags;
    if (!options.signature.empty() && options.signature != kByNames)
      source.stated_parameters = Reading::parse(options.signature).roles.size();
    const Compiled compiled = compile(source);
    forms.push_back(
        {compiled.function, load(compiled.library, setup.threads).get<Entry>(kEntryName)});
    unrecordable = compiled.unrecordable.empty() ? "" : "it calls " + compiled.unrecordable;
    memo = fmt::format("{}.{}", compiled.library.string(),
                       sha256_hex(options.pad + ' ' + options.block).substr(0, 8));
  }
  if (!options.cflags.empty()) facts["cflags"] = options.cflags;
  for (Loaded& form : forms) {
    if (!options.block.empty()) form.block = Block::parse(options.block);
    if constexpr (kHasCuda) {
      if (on_gpu) form.run = launcher_on(setup.stream, unrecordable.empty());
    }
  }
  if (on_gpu && !unrecordable.empty()) facts["no_graph"] = unrecordable;
  const Candidate chosen = choose_reading(forms, options, memo, *setup.device);
  const Abilities abilities = abilities_of(chosen.reading, options);
  facts.insert({{"convention", describe(chosen, abilities)}, {"signature", chosen.reading.text()}});
  return std::make_unique<Adapter>(chosen.loaded.bind(chosen.reading),
                                   KernelTraits{.can = abilities}, facts, setup);
}

}  // namespace
}  // namespace own

int parse_pad(const std::string& text) {
  if (text.empty() || text == "pow2") return text.empty() ? 1 : 0;
  const int multiple = parse_number<int>(text).value_or(0);
  if (multiple < 1 || multiple > 1024)
    refuse("--pad takes a whole number from 1 to 1024, or pow2, not '{}'", text);
  return multiple;
}

bool is_kernel_file(const std::string& name) { return !own::split_name(name).first.empty(); }

std::vector<std::string> split_backends(const std::string& list) {
  if (std::error_code ignored; std::filesystem::exists(list, ignored)) return {list};
  std::vector<std::string> names;
  for (const std::string& piece : split(list)) {
    const bool open =
        !names.empty() && is_kernel_file(names.back()) &&
        names.back().find('<', own::split_name(names.back()).first.size()) != std::string::npos &&
        !names.back().ends_with('>');
    if (open)
      names.back() += ',' + piece;
    else
      names.push_back(piece);
  }
  return names;
}

std::vector<std::string> kernel_files_in(const std::string& folder, bool with_python) {
  std::vector<std::string> files;
  for (std::filesystem::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file() && own::has_kernel_ending(entry->path()) &&
               !own::is_header(entry->path()) &&
               (with_python || entry->path().extension() != ".py")) {
      files.push_back(entry->path());
    }
    if (files.size() > own::kMaxKernelsInFolder)
      refuse("{} is over the limit of {} kernels", folder, format_count(own::kMaxKernelsInFolder));
  }
  if (files.empty()) refuse("{} holds no .c, .cc, .cpp, .cu or .so file", folder);
  std::ranges::sort(files);
  return files;
}

// A short hash of the file and of the headers beside it.
static std::string version_of(const std::string& name) {
  std::set<std::string> hashes{source_sha256(name)};
  for (const auto& entry : std::filesystem::directory_iterator(
           std::filesystem::absolute(own::split_name(name).first).parent_path())) {
    if (entry.is_regular_file() && own::is_header(entry.path()))
      hashes.insert(sha256_hex(read_file(entry.path(), own::kMaxLibraryBytes)));
  }
  return sha256_hex(join({hashes.begin(), hashes.end()})).substr(0, 12);
}

BackendEntry entry_for_file(const std::string& name, const Registry& registry) {
  const std::string file = own::split_name(name).first;
  open_file(file, "rb");
  if (file.ends_with(".py")) {
    if (!registry.python_file)
      refuse("{} needs the mnisttrain command that the Python package installs", file);
    BackendEntry entry = registry.python_file(file, own::split_name(name).second);
    entry.name = name, entry.version = version_of(name);
    return entry;
  }
  // OpenMP's idle threads would otherwise spin for long against ours, which do the rest of a step.
  ::setenv("GOMP_SPINCOUNT", "2000", 0);
  const bool on_gpu = own::is_library(file)
                          ? own::contents_of(file).find(".nv_fatbin") != std::string::npos
                          : own::language_of(file) == ".cu";
  std::vector<std::string> takes =
      split(own::is_library(file) ? "precision,signature,pad,adds-to-c"
                                  : "precision,signature,pad,adds-to-c,cflags");
  if (own::language_of(file) == ".cu") takes.emplace_back("block");
  return {.name = name,
          .device = on_gpu ? DeviceKind::kCuda : DeviceKind::kCpu,
          .make = [name](const GemmSetup& setup) { return own::make_adapter(name, setup); },
          .idea = "a user's kernel",
          .takes = takes,
          .version = version_of(name)};
}

std::string source_sha256(const std::string& name) {
  return sha256_hex(read_file(own::split_name(name).first, own::kMaxLibraryBytes));
}

}  // namespace mnisttrain
