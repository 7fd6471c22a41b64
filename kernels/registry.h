#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/device.h"
#include "kernels/gemm.h"
#include "kernels/steps.h"

namespace mnisttrain {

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
  const Fusion* fusion = nullptr;  // if set it trains, and the GEMM only evaluates

  Facts facts() const;  // the device's and the GEMM's
};

// A backend as the registry lists it.
struct BackendEntry {
  std::string name;
  DeviceKind device;
  std::function<GemmFactory> make;  // empty if it was not built
  std::string idea;
  std::vector<std::string> takes;  // the names of the GemmOptions that it uses
  const Fusion* fusion = nullptr;

  // Throws Status::kUnavailable with the bare reason.
  Backend open(const BackendOptions& options) const;

  // Empty if it can run here.
  std::string why_unavailable(const BackendOptions& options = {}) const;
};

struct Registry {
  std::vector<BackendEntry> entries;
  std::vector<std::string> ranking;  // what `auto` tries, best first

  // Refuses an unknown name, listing the known ones.
  const BackendEntry& find(const std::string& name) const;

  // Opens the named backend, or says why not and what would run.
  Backend open(const std::string& name, const BackendOptions& options) const;

  // Opens the first of these that is available and recommended, or else the last.
  Backend open_first(const std::vector<std::string>& names, const BackendOptions& options) const;
};

Registry builtin_backends();

}  // namespace mnisttrain
