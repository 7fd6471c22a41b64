#include "experiments/explain/gpu_counts.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "support/shared_library.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

// The user's library has a CUDA runtime of its own, so only the driver knows both its kernels and
// our stream. These are the parts of cuda.h that are needed.
struct Launch {  // CUDA_KERNEL_NODE_PARAMS_v2
  void* function;
  std::array<unsigned, 3> grid, block;
  unsigned shared_bytes;
  void **arguments, **extra;
  void *kernel, *context;

  double blocks() const { return 1.0 * grid[0] * grid[1] * grid[2]; }
  int threads() const { return static_cast<int>(block[0] * block[1] * block[2]); }
};
constexpr int kKernelNode = 0, kLocalBytes = 3, kMostSharedBytes = 8;
constexpr int kMultiprocessors = 16, kThreadsPerMultiprocessor = 39;

// The arguments must have exactly the types of its parameters.
template <class... Arguments>
void driver(const char* name, Arguments... arguments) {
  static const SharedLibrary library({"libcuda.so.1"}, "install NVIDIA's driver");
  if (const int status = library.get<int(Arguments...)>(name)(arguments...); status != 0)
    fail(Status::kUnavailable, "the driver's {} gave error {}", name, status);
}

// Those that the stream has recorded so far. Their arguments last as long as the recording.
std::vector<Launch> recorded_launches(CUstream_st* stream) {
  int status = 0;
  void* graph = nullptr;
  driver("cuStreamGetCaptureInfo_v2", stream, &status, nullptr, &graph, nullptr, nullptr);
  std::size_t count = 0;
  driver("cuGraphGetNodes", graph, nullptr, &count);
  std::vector<void*> nodes(count);
  driver("cuGraphGetNodes", graph, nodes.data(), &count);
  std::vector<Launch> launches;
  for (void* node : nodes) {
    int type = 0;
    driver("cuGraphNodeGetType", node, &type);
    if (type != kKernelNode) continue;
    Launch& launch = launches.emplace_back();
    driver("cuGraphKernelNodeGetParams_v2", node, &launch);
    if (launch.function == nullptr) driver("cuKernelGetFunction", &launch.function, launch.kernel);
  }
  return launches;
}

// How well a launch fills the GPU.
Json describe_launch(const Launch& launch, const Shape& shape) {
  int gpu = 0, multiprocessors = 0, places = 0, resident = 0, local_bytes = 0;
  driver("cuCtxGetDevice", &gpu);
  driver("cuDeviceGetAttribute", &multiprocessors, kMultiprocessors, gpu);
  driver("cuDeviceGetAttribute", &places, kThreadsPerMultiprocessor, gpu);
  driver("cuOccupancyMaxActiveBlocksPerMultiprocessor", &resident, launch.function,
         launch.threads(), std::size_t{launch.shared_bytes});
  driver("cuFuncGetAttribute", &local_bytes, kLocalBytes, launch.function);
  const double blocks_each = std::min<double>(resident, launch.blocks() / multiprocessors);
  return {{"blocks", launch.blocks()},
          {"multiprocessors", multiprocessors},
          {"occupancy", blocks_each * launch.threads() / places},
          {"threads_per_cell", launch.blocks() * launch.threads() / shape.m / shape.n},
          {"local_bytes", local_bytes}};
}

// The file's kernels with their counters, loaded onto the GPU until the process ends.
class CountingKernels {
 public:
  explicit CountingKernels(const own::BuiltSource& source) {
    void* module = nullptr;
    driver("cuModuleLoadData", &module, compile_with_counters(source, ptx_).c_str());
    driver("cuModuleGetGlobal_v2", &tallies_, nullptr, module, kTallies);
    // A symbol in an unnamed namespace differs from one build to the next, and its name does not.
    for (const std::string& symbol : ptx_.kernels)
      driver("cuModuleGetFunction", &functions_[demangled(symbol)], module, symbol.c_str());
  }

  void repeat(const Launch& launch, CUstream_st* stream) const {
    const char* symbol = nullptr;
    driver("cuFuncGetName", &symbol, launch.function);
    const auto copy = functions_.find(demangled(symbol));
    if (copy == functions_.end()) fail(Status::kUnavailable, "it launches a kernel from elsewhere");
    const std::array<unsigned, 3>&grid = launch.grid, &block = launch.block;
    driver("cuFuncSetAttribute", copy->second, kMostSharedBytes, launch.shared_bytes);
    driver("cuLaunchKernel", copy->second, grid[0], grid[1], grid[2], block[0], block[1], block[2],
           launch.shared_bytes, stream, launch.arguments, launch.extra);
  }

  Json evidence(const Shape& shape, int element_bytes, Device& device) const {
    std::vector<LoadCount> tallies(ptx_.loads.size());
    device.copy(tallies.data(), tallies_, sizeof(LoadCount) * tallies.size());
    return summarise_loads(ptx_.loads, tallies, shape, element_bytes);
  }

 private:
  CountingPtx ptx_;
  void* tallies_ = nullptr;
  std::map<std::string, void*> functions_;
};

}  // namespace

std::string compile_with_counters(const own::BuiltSource& source, CountingPtx& ptx) {
  own::Workshop workshop(source.file);
  const auto require = [](const ProgramResult& result) {
    if (!result.succeeded)
      fail(Status::kUnavailable, "nvcc says: {}", split(result.output, '\n')[0]);
  };
  require(workshop.compile(source.shim, {"-ptx", "-o", "unit.ptx"}));
  ptx = add_counters(read_file(workshop.path("unit.ptx"), 1 << 28));
  write_file(workshop.path("counting.ptx"), ptx.text);
  // With more registers, a block of 1,024 threads would no longer fit.
  require(workshop.run(workshop.command(), {"-cubin", "-maxrregcount=64", "counting.ptx"}));
  return read_file(workshop.path("counting.cubin"), 1 << 28);
}

Json summarise_loads(const std::vector<Load>& loads, const std::vector<LoadCount>& tallies,
                     const Shape& shape, int element_bytes) {
  std::map<std::string, std::map<std::string, double>> floats;  // by space, and then by place
  std::set<std::string> uncounted;
  double requests = 0, sectors = 0, least_sectors = 0, most_wasted = 0;
  Json evidence = Json::object();
  for (std::size_t i = 0; i < loads.size(); ++i) {
    const auto& [space, bytes, place] = loads[i];
    const LoadCount& tally = tallies[i];
    if (tally.requests == 0) continue;
    if (space != "global" && space != "shared" && space != "local") uncounted.insert(space);
    floats[space][place] += 1.0 * tally.threads * bytes / element_bytes;
    if (space != "global") continue;
    requests += tally.requests;
    sectors += tally.sectors;
    least_sectors += tally.least_sectors;
    if (const double wasted = 1.0 * tally.sectors - tally.least_sectors; wasted > most_wasted) {
      most_wasted = wasted;
      evidence.update({{"worst_load", place},
                       {"worst_sectors", 1.0 * tally.sectors / tally.requests},
                       {"worst_least_sectors", 1.0 * tally.least_sectors / tally.requests}});
    }
  }
  if (requests > 0)
    evidence.update({{"sectors_per_request", sectors / requests},
                     {"least_sectors_per_request", least_sectors / requests}});
  for (const std::string space : {"global", "shared", "local"}) {
    double all = 0, most = 0;
    for (const auto& [place, count] : floats[space]) {
      if (count > most) evidence[space + "_load"] = place;
      most = std::max(most, count);
      all += count;
    }
    evidence[space + "_floats_per_multiply_add"] = all / (shape.flops() / 2);
  }
  if (!uncounted.empty())
    evidence["unseen"] =
        "what it loads with " + join_in_prose({uncounted.begin(), uncounted.end()});
  return evidence;
}

Json observe_launches(const Stages& call, const Shape& shape, int element_bytes, Device& device,
                      const std::optional<own::BuiltSource>& source) {
  CUstream_st* const stream = device.gemm_setup().stream;
  if (call.before) call.before();
  call.kernel();  // which may allocate, the first time
  device.wait();
  Json evidence = Json::object();
  try {
    std::optional<CountingKernels> counting;
    if (source) counting.emplace(*source);
    bool recorded = false;
    const Work work = device.record([&] {
      call.kernel();
      const std::vector<Launch> launches = recorded_launches(stream);
      recorded = true;
      const auto largest = std::ranges::max_element(launches, {}, &Launch::blocks);
      if (largest != launches.end()) evidence = describe_launch(*largest, shape);
      for (const Launch& launch : counting ? launches : std::vector<Launch>())
        counting->repeat(launch, stream);
    });
    if (!recorded) fail(Status::kUnavailable, "its launches cannot be recorded");
    if (!counting) fail(Status::kUnavailable, "it was not given as a source file");
    work();
    evidence.update(counting->evidence(shape, element_bytes, device));
    // PTX has no limit on its registers, so local memory that it never reads holds those in excess.
    if (evidence["local_floats_per_multiply_add"] == 0)
      evidence["spilled_bytes"] = evidence.value("local_bytes", 0);
  } catch (const Error& error) {
    if (error.status() != Status::kUnavailable) throw;
    evidence["unseen"] = fmt::format("its loads, since {}", error.what());
  }
  return evidence;
}

}  // namespace mnisttrain
