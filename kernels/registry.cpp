#include "kernels/registry.h"

#include <algorithm>
#include <filesystem>

#include "kernels/own/adapter.h"
#include "kernels/own/own.h"
#include "support/error.h"
#include "support/process_state.h"
#include "support/text.h"

namespace mnisttrain {

Facts Backend::facts() const {
  Facts all = device->facts();
  if (gemm) all.merge(gemm->facts());
  return all;
}

bool Backend::runs_users_code() const {
  return traits_of(*gemm).users || !options.gemm.blas.empty();
}

std::vector<std::string> Backend::files() const { return traits_of(*gemm).files; }

double Backend::padding_factor(const std::vector<Shape>& shapes) const {
  const Abilities can = traits_of(*gemm).can;
  double asked = 0, done = 0;
  for (const Shape& shape : shapes) {
    asked += shape.flops();
    done += can.native(shape).flops();
  }
  return done == asked ? 1 : done / asked;
}

std::string Backend::padding_note(const std::vector<Shape>& shapes) const {
  if (padding_factor(shapes) == 1) return "";
  return fmt::format("padding{} makes the kernel do {}× the arithmetic",
                     traits_of(*gemm).can.square ? " to squares" : "",
                     format_number(padding_factor(shapes)));
}

std::unique_ptr<Fused> BackendEntry::fused_on(Device& opened) const {
  if (fusion != nullptr) return as_fused(*fusion, opened);
  return make_fused != nullptr ? make_fused(opened) : nullptr;
}

std::unique_ptr<Fused> Backend::fused() const {
  return BackendEntry{.fusion = fusion, .make_fused = make_fused}.fused_on(*device);
}

std::string Backend::obstacle(const StepShape& shape) const {
  const Abilities& can = traits_of(*gemm).can;
  if (is_integer(can.input))
    return "it multiplies whole numbers, and weights and gradients are fractions";
  if (can.fixed.m > 0)
    return "it takes only the sizes " + replace_all(can.fixed.name(), ":NN", "") +
           ", and a model needs several";
  return fused() ? fused()->obstacle(shape) : "";
}

std::string Backend::advice() const {
  if (traits_of(*gemm).users) return "`mnisttrain check` and `mnisttrain bench` do take it";
  return "Use --gemm " + (partner.empty() ? "auto" : partner);
}

void Backend::require_layered(const std::string& what) const {
  if (fused())
    refuse("{} only trains, in steps that have no separate parts, so it cannot {}\n{}", name, what,
           advice());
}

Backend BackendEntry::open(const BackendOptions& options) const {
  Backend backend{name,       options, open_device(device, options.device), nullptr, fusion,
                  make_fused, partner};
  if (!make) fail(Status::kUnavailable, "not built");
  GemmSetup setup = backend.device->gemm_setup();
  setup.options = options.gemm;
  setup.device = backend.device.get();
  const KeepProcessState kept;  // from the constructors of a library
  backend.gemm = make(setup);
  return backend;
}

std::string BackendEntry::why_unavailable(const BackendOptions& options) const {
  try {
    open(options);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

const BackendEntry& Registry::find(const std::string& name) const {
  std::vector<std::string> names;
  for (const BackendEntry& entry : entries) {
    if (entry.name == name) return entry;
    names.push_back(entry.name);
  }
  if (files.contains(name)) return files.at(name);
  if (is_kernel_file(name)) return files[name] = entry_for_file(name, *this);
  if (std::error_code ignored; std::filesystem::is_directory(name, ignored))
    refuse("{} is a folder; name one kernel in it, or use check, bench or sweep", name);
  refuse("unknown backend '{}'\nChoose from: auto, {}; or name a .c, .cc, .cpp, .cu or .so file",
         name, join(names));
}

bool Registry::is_folder(const std::string& name) const {
  std::error_code ignored;
  const bool known =
      name == "auto" || name == "all" || std::ranges::count(entries, name, &BackendEntry::name) > 0;
  return !known && std::filesystem::is_directory(name, ignored);
}

std::vector<std::string> Registry::expand(const std::string& name,
                                          const BackendOptions& options) const {
  return is_folder(name) ? kernel_files_in(name, python_file != nullptr)
                         : expand_pattern(name, options);
}

Backend Registry::open(const std::string& name, const BackendOptions& options) const {
  try {
    return find(name).open(options);
  } catch (const Error& error) {
    if (error.status() != Status::kUnavailable) throw;
    std::vector<std::string> available;
    for (const BackendEntry& entry : entries) {
      if (entry.why_unavailable().empty()) available.push_back(entry.name);
    }
    fail(Status::kUnavailable, "{} is unavailable: {}\nThese run here: {}", name, error.what(),
         join(available));
  }
}

Backend Registry::open_first(const std::vector<std::string>& names,
                             const BackendOptions& options) const {
  std::string reason;
  for (const std::string& name : names) {
    try {
      Backend backend = find(name).open(options);
      if (backend.gemm->recommended() || name == names.back()) return backend;
    } catch (const Error& error) {
      if (error.status() != Status::kUnavailable) throw;
      reason = error.what();
    }
  }
  fail(Status::kUnavailable, "these settings need one of {}, but {}", join(names), reason);
}

}  // namespace mnisttrain
