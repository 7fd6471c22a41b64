#include "kernels/own/compile.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "kernels/own/choice.h"
#include "kernels/own/embedded_headers.h"
#include "kernels/own/reading.h"
#include "support/json.h"
#include "support/machine.h"
#include "support/program.h"
#include "support/sha256.h"
#include "support/text.h"

namespace mnisttrain::own {
namespace {

namespace fs = std::filesystem;

constexpr int kCompileSeconds = 120;

// A launcher may wait for the GPU and may copy as if from the host. Here it gets pointers to the
// GPU's memory, and its launches may be recorded into a graph, during which nothing may wait.
constexpr const char* kCudaPrelude = R"(#include <cuda_runtime.h>
static bool mnisttrain_recording() {
  cudaStreamCaptureStatus status;
  return cudaStreamIsCapturing(cudaStreamPerThread, &status) || status;
}
static cudaError_t mnisttrain_wait(cudaStream_t = 0) {
  return mnisttrain_recording() ? cudaSuccess : cudaDeviceSynchronize();
}
#undef cudaMemset
#undef cudaStreamSynchronize
#define cudaMemset cudaMemsetAsync
#define cudaDeviceSynchronize mnisttrain_wait
#define cudaStreamSynchronize mnisttrain_wait
#define cudaThreadSynchronize mnisttrain_wait
#define cudaMemcpyHostToDevice cudaMemcpyDefault
#define cudaMemcpyDeviceToHost cudaMemcpyDefault
)";

std::string entry_for(const Function& f, bool in_c, bool on_gpu) {
  std::vector<std::string> arguments;
  int words = 0, scalars = 0;
  for (std::size_t i = 0; i < f.parameters.size(); ++i) {
    const Kind kind = f.parameters[i].kind;
    // C converts a void pointer to any other; C++ needs the type, also for an enum of CBLAS.
    const bool as_declared = !in_c && (is_fortran(f) || f.parameters.size() == 14);
    const char* cast = kind == Kind::kProduct   ? "*(const mnisttrain::Product*)"
                       : kind == Kind::kStream  ? "(cudaStream_t)"
                       : kind == Kind::kInteger ? (f.is_template ? "(int)" : "")
                       : in_c                   ? "(void*)"
                                                : "(float*)";
    arguments.push_back(kind == Kind::kScalar ? fmt::format("scalars[{}]", scalars++)
                        : as_declared         ? fmt::format("mnisttrain_any{{words[{}]}}", words++)
                                              : fmt::format("{}words[{}]", cast, words++));
  }
  return fmt::format(
      "{}__attribute__((visibility(\"default\")))\n"
      "const char* {}(const long long* words, const float* scalars, const unsigned* launch) {{\n"
      "  {}{}({});\n  {}\n}}\n",
      in_c ? ""
           : "struct mnisttrain_any { long long word; template <class T> operator T() const { "
             "return (T)word; } };\nextern \"C\" ",
      kEntryName, f.name,
      f.is_global ? "<<<dim3(launch[0], launch[1]), dim3(launch[2], launch[3])>>>" : "",
      join(arguments),
      on_gpu ? "const cudaError_t status = cudaGetLastError();\n  return status ? "
               "cudaGetErrorString(status) : 0;"
             : "return 0;");
}

// The compiler for a file and its flags. The linker drops all that the entry does not reach, so a
// `main` may call what is not there.
std::vector<std::string> command_for(const Source& source, bool own_form) {
  const bool in_c = language_of(source.file) == ".c", on_gpu = !source.architecture.empty();
  const char* variable = on_gpu ? "CUDACXX" : in_c ? "CC" : "CXX";
  const std::string name = environment(variable).value_or(on_gpu ? "nvcc" : in_c ? "cc" : "c++");
  const auto compiler =
      find_program(name, environment("CUDA_HOME").value_or("/usr/local/cuda") + "/bin");
  if (!compiler) {
    fail(Status::kUnavailable, "there is no compiler {} on PATH; install {}, or set {} to its path",
         name, on_gpu ? "the CUDA Toolkit" : "one, as with `apt install g++`", variable);
  }
  // Tuning for the CPU itself makes GCC use gathers, which can be four times as slow as plain
  // loads.
  const std::string host =
      "-O3 -march=native -mtune=generic -fopenmp -gdwarf-4 -fPIC -fvisibility=hidden "
      "-ffunction-sections "
      "-fdata-sections";
  // The "a" admits the instructions that only Hopper has.
  const std::string code =
      on_gpu ? source.architecture.substr(3) + (source.architecture == "sm_90" ? "a" : "") : "";
  std::vector<std::string> command =
      split(on_gpu ? fmt::format("-O3 -std=c++{1} -gencode=arch=compute_{0},code=sm_{0} -lineinfo "
                                 "--default-stream=per-thread "
                                 "--expt-relaxed-constexpr -Xcompiler={2}",
                                 code, own_form ? 20 : 17, replace_all(host, " ", ","))
                   : host + (in_c ? " -fgnu89-inline" : " -std=gnu++20"),
            ' ');
  command.insert(command.begin(), *compiler);
  command.insert(command.end(), {"-w", "-Iinclude", "-Iusers-folder"});
  return command;
}

// A folder in which the user's files have plain names, because nvcc hands paths on to a shell.
class Workshop {
 public:
  Workshop(const Source& source, const Path& cache)
      : source_(source), folder_(cache / "build-XXXXXX") {
    if (::mkdtemp(folder_.data()) == nullptr)
      fail(Status::kFailed, "cannot write in {}: {}", cache.string(), std::strerror(errno));
    std::ranges::replace_if(
        copy_, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; }, '_');
    copy_ = "users-source/" + copy_;
    add(copy_, source.text);
    fs::create_directory_symlink(fs::absolute(source.file).parent_path(), path("users-folder"));
    for (const auto& [name, text] : kEmbeddedHeaders) add(std::string("include/") + name, text);
  }
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;
  ~Workshop() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  Path path(const std::string& name) const { return Path(folder_) / name; }

  // Compiles the user's file between two texts of ours.
  void run(std::vector<std::string> command, const std::string& before, const std::string& after,
           const std::string& flags, const std::string& advice = "") const {
    const std::string unit = "mnisttrain-call" + language_of(copy_);
    add(unit, fmt::format("{}#include \"{}\"\n{}", before, copy_, after));
    command.push_back(unit);
    for (const std::string& flag : split(flags + ' ' + source_.flags, ' ')) {
      // The user's folders for headers and libraries are relative to the working folder.
      const bool folder = flag.size() > 2 && (flag.starts_with("-I") || flag.starts_with("-L"));
      if (!flag.empty())
        command.push_back(folder ? flag.substr(0, 2) + fs::absolute(flag.substr(2)).string()
                                 : flag);
    }
    const ProgramResult result = run_program(command, folder_, kCompileSeconds);
    if (result.timed_out)
      refuse("{} did not compile within the limit of {} s", source_.file, kCompileSeconds);
    if (result.succeeded) return;
    std::string errors =
        replace_all(replace_all(result.output, folder_ + '/', ""), "./users-", "users-");
    if (errors.starts_with("In file included from " + unit)) errors.erase(0, errors.find('\n'));
    errors = replace_all(replace_all(errors, copy_, source_.file), "users-folder/",
                         Path(source_.file).remove_filename().string());
    refuse("{} does not compile:\n{}{}", source_.file, without_controls(std::string(trim(errors))),
           advice);
  }

 private:
  void add(const std::string& name, std::string_view text) const {
    fs::create_directories(path(name).parent_path());
    std::fwrite(text.data(), 1, text.size(), open_file(path(name), "wb").get());
  }

  const Source& source_;
  std::string folder_, copy_ = Path(source_.file).filename();
};

std::string hash_of_file(const Path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) ? sha256_hex(read_file(path, 1 << 28)) : "";
}

// Returns the cache's record of the library.
Json build(const Source& source, const std::vector<std::string>& command, bool own_form,
           const Path& record) {
  const bool on_gpu = !source.architecture.empty();
  const Workshop workshop(source, record.parent_path());
  const std::string prelude =
      std::string(own_form ? "#include \"kernels/gemm.h\"\n" : "") + (on_gpu ? kCudaPrelude : "");
  workshop.run(command, prelude, "", "-E -o preprocessed");
  const Declarations declarations =
      read_declarations(read_file(workshop.path("preprocessed"), 1 << 28));
  Json includes = Json::object();
  for (const std::string& file : declarations.files) {
    const Path real = fs::weakly_canonical(workshop.path(file));
    if (!real.string().starts_with(fs::canonical(workshop.path("")).string()))
      includes[real] = hash_of_file(real);
  }

  Function function;
  try {
    function = choose_function(declarations, source);
  } catch (const Error&) {  // a syntax error may be why, and the compiler explains that better
    workshop.run(command, prelude, "", "-c -o unused.o");
    throw;
  }
  const std::string call = unrecordable_call(declarations, function);
  const bool cublas = std::ranges::any_of(declarations.files, [](const auto& file) {
    return file.find("/cublas") != std::string::npos;
  });
  workshop.run(
      command, prelude, entry_for(function, language_of(source.file) == ".c", on_gpu),
      std::string("-shared -o kernel.so -Xlinker --gc-sections -Xlinker --no-undefined -lm") +
          (cublas ? " -lcublas" : ""),
      function.is_template
          ? fmt::format("\nA template may need its arguments, as in --gemm '{}:{}<16>'",
                        source.file, plain_name(function.name))
          : "");
  // The loader knows a library by its path, so each version gets its own.
  const std::string library = sha256_hex(record.string() + json_line(includes)) + ".so";
  fs::rename(workshop.path("kernel.so"), record.parent_path() / library);
  Json result{{"includes", includes},
              {"library", library},
              {"name", function.name},
              {"global", function.is_global},
              {"unrecordable", call}};
  for (const Parameter& p : function.parameters)
    result["parameters"].push_back({p.kind, p.name, p.is_const});
  write_file(record, json_line(result));
  return result;
}

}  // namespace

std::string language_of(const std::string& file) {
  const std::map<std::string, std::string> languages{
      {".c", ".c"},     {".h", ".c"},     {".cc", ".cpp"}, {".cpp", ".cpp"},
      {".cxx", ".cpp"}, {".hpp", ".cpp"}, {".cu", ".cu"},  {".cuh", ".cu"}};
  const auto found = languages.find(lowercase(Path(file).extension().string()));
  return found == languages.end() ? "" : found->second;
}

Compiled compile(const Source& source) {
  if (cache_folder().empty()) refuse("a compiled kernel needs a cache; set HOME or XDG_CACHE_HOME");
  const Path cache = fs::absolute(cache_folder()) / "kernels";
  prepare_folder(cache);
  const bool own_form = source.text.find("mnisttrain::") != std::string::npos ||
                        source.text.find("namespace mnisttrain") != std::string::npos;
  const std::vector<std::string> command = command_for(source, own_form);
  // All but the included files, whose hashes are in the record.
  std::vector<std::string> inputs{
      source.text,
      fs::absolute(source.file),
      source.function,
      std::to_string(source.stated_parameters),
      source.flags,
      source.flags.empty() ? "" : fs::current_path(),
      join(command),
      cpu_name(),
      kEntryName,
      kCudaPrelude,
      version(),
      fs::canonical(command[0]),
      std::to_string(fs::last_write_time(command[0]).time_since_epoch().count())};
  for (const auto& [name, text] : kEmbeddedHeaders) inputs.emplace_back(text);
  const Path path = cache / (sha256_hex(join(inputs, "\n")) + ".json");

  Json record = fs::exists(path) ? parse_json(read_file(path, 1 << 24)) : Json();
  bool current = record.is_object() && fs::exists(cache / record.at("library"));
  const Json includes = current ? record["includes"] : Json::object();
  for (const auto& [file, hash] : includes.items())
    current = current && hash_of_file(file) == hash.get<std::string>();
  if (!current) record = build(source, command, own_form, path);

  Compiled compiled{
      cache / record["library"], {record["name"], {}, record["global"]}, record["unrecordable"]};
  for (const Json& p : record["parameters"])
    compiled.function.parameters.push_back({p[0], p[1], p[2]});
  return compiled;
}

}  // namespace mnisttrain::own
