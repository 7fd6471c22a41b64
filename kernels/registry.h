#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/device.h"
#include "kernels/gemm.h"
#include "kernels/steps.h"

namespace mnisttrain {

// The first form of a fused backend, which released/ defines for programs that still use it.
struct Fusion;
extern const Fusion kCudaFusion;
std::unique_ptr<Fused> as_fused(const Fusion& fusion, Device& device);

struct BackendOptions {
  DeviceOptions device;
  GemmOptions gemm;
};

// A backend that is ready to multiply.
struct Backend {
  std::string name;
  BackendOptions options;
  std::unique_ptr<Device> device;
  std::unique_ptr<Gemm> gemm;
  const Fusion* fusion = nullptr;
  FusedFactory* make_fused = nullptr;
  std::string partner{};

  Facts facts() const;                     // the device's and the GEMM's
  bool runs_users_code() const;            // a kernel, or the library of --blas
  std::vector<std::string> files() const;  // that a user's kernel was built from

  // How many times the arithmetic of these products it does, because it pads them.
  double padding_factor(const std::vector<Shape>& shapes) const;

  // What padding costs on these products, as a sentence; empty if none of them is padded.
  std::string padding_note(const std::vector<Shape>& shapes) const;

  // Null for a layered backend. A fused one trains through this, and its GEMM only evaluates.
  std::unique_ptr<Fused> fused() const;

  // Why it cannot do this training, such as a limit of a fused backend; empty if it can.
  std::string obstacle(const StepShape& shape) const;

  // The layered backend to use where a fused one will not do, as a line of advice.
  std::string advice() const;

  // Refuses a fused backend, with `what` it cannot be used for.
  void require_layered(const std::string& what) const;
};

// A backend as the registry lists it.
struct BackendEntry {
  std::string name;
  DeviceKind device;
  std::function<GemmFactory> make;  // empty if it was not built
  std::string idea;
  std::vector<std::string> takes;  // the GemmOptions that it uses, and "threads" if it does
  const Fusion* fusion = nullptr;
  FusedFactory* make_fused = nullptr;
  std::string partner{};  // of a fused backend: the layered one whose GEMM `make` builds

  std::string version{};  // of a user's kernel: a hash of its file

  bool is_users() const { return !version.empty(); }
  bool layered() const { return fusion == nullptr && make_fused == nullptr; }
  std::unique_ptr<Fused> fused_on(Device& opened) const;  // null if it is layered

  // Throws Status::kUnavailable with the bare reason.
  Backend open(const BackendOptions& options) const;

  // Empty if it can run here.
  std::string why_unavailable(const BackendOptions& options = {}) const;
};

struct Registry {
  std::vector<BackendEntry> entries;
  std::vector<std::string> ranking;  // what `auto` tries, best first

  mutable std::map<std::string, BackendEntry> files{};  // users' kernels that have been named
  std::function<BackendEntry(const std::string& file, const std::string& function)>
      python_file{};  // set by the Python package

  std::vector<std::string> program{};  // the command that starts this program again, if known

  // Also takes a user's FILE[:FUNCTION], without reading it. Refuses an unknown name, listing the
  // known ones.
  const BackendEntry& find(const std::string& name) const;

  bool is_folder(const std::string& name) const;  // and no backend has that name

  // The kernels in a folder, in the order of their paths, or those that FILE:PATTERN matches under
  // these options. Anything else stands for itself.
  std::vector<std::string> expand(const std::string& name,
                                  const BackendOptions& options = {}) const;

  // Opens the named backend, or says why not and what would run.
  Backend open(const std::string& name, const BackendOptions& options) const;

  // Opens the first of these that is available and recommended, or else the last.
  Backend open_first(const std::vector<std::string>& names, const BackendOptions& options) const;
};

Registry builtin_backends();

}  // namespace mnisttrain
