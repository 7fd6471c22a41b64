#include "python/function.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "kernels/cuda/runtime/recording.h"
#include "kernels/own/adapter.h"
#include "kernels/own/gpu.h"
#include "kernels/own/own.h"
#include "support/error.h"

namespace mnisttrain {
namespace {

namespace nb = nanobind;

// An object that code without the GIL may copy and drop.
std::shared_ptr<nb::object> share(nb::object object) {
  return {new nb::object(std::move(object)), [](nb::object* doomed) {
            const nb::gil_scoped_acquire gil;
            delete doomed;
          }};
}

// The arguments of a View. Its last keeps the memory alive, in case the function keeps the array.
nb::tuple view_of(const Operand& x, const Device& device) {
  using Owner = std::shared_ptr<void>;
  const nb::capsule owner(new Owner(device.owner_of(x.data)),
                          [](void* doomed) noexcept { delete static_cast<Owner*>(doomed); });
  return nb::make_tuple(reinterpret_cast<std::uintptr_t>(x.data), nb::make_tuple(x.rows, x.cols),
                        nb::make_tuple(4 * x.row_step(), 4 * x.col_step()), owner);
}

// If the function fails only while it is recorded, it is run without a graph.
Adapter::Call on_gpu(const Adapter::Call& call, CUstream_st* stream, std::uintptr_t its_stream) {
  if constexpr (own::kHasCuda) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python's libraries give a stream as a number
    auto* const its_own = reinterpret_cast<CUstream_st*>(its_stream);
    const own::GpuLaunch launch = own::launcher_on(stream, true, its_own);
    return [=, refusal = std::string()](const Product& p) mutable {
      const bool recording = is_recording(stream);
      if (recording && !refusal.empty()) throw NotRecordable{refusal};
      try {
        launch([&] { call(p); });
      } catch (const nb::python_error& error) {
        const nb::gil_scoped_acquire gil;
        if (!recording || !error.matches(PyExc_Exception)) throw;
        refusal = "it fails while it is recorded, as it does if it waits for a result";
        throw NotRecordable{refusal};
      }
    };
  }
  return call;
}

std::unique_ptr<Gemm> make_function(const nb::object& kernel, const GemmSetup& setup) {
  const nb::gil_scoped_acquire gil;
  nb::object opened;
  try {
    opened = kernel.attr("open")();
  } catch (const nb::python_error& error) {
    if (!nb::hasattr(kernel, "path")) throw;
    refuse("{}", error.what());  // a file that does not load, on the command line
  }
  Adapter::Call call = [function = share(opened), device = setup.device](const Product& p) {
    const nb::gil_scoped_acquire held;
    (*function)(view_of(p.a, *device), view_of(p.b, *device), view_of(p.c, *device));
  };
  if (setup.device->kind() == DeviceKind::kCuda)
    call = on_gpu(call, setup.stream, nb::cast<std::uintptr_t>(opened.attr("stream")));
  const bool strided = nb::cast<bool>(opened.attr("strided"));
  const std::string pad =
      setup.options.pad.empty() ? nb::cast<std::string>(opened.attr("pad")) : setup.options.pad;
  const Facts facts{{"convention", nb::cast<std::string>(opened.attr("convention")) +
                                       (pad.empty() ? "" : "; sizes padded to " + pad)},
                    {"source_sha256", nb::cast<std::string>(kernel.attr("sha256"))}};
  const KernelTraits traits{
      .can = {.transposes = strided,
              .strides = strided,
              .adds = setup.options.adds_to_c,
              .multiple = parse_pad(pad)},
      .files = nb::cast<std::vector<std::string>>(kernel.attr("files")),
      .version = nb::cast<std::string>(kernel.attr("sha256_of_all")).substr(0, 12)};
  return std::make_unique<Adapter>(Adapter::Kernel{call}, traits, facts, setup);
}

}  // namespace

BackendEntry entry_for_function(const nb::object& kernel) {
  const auto text = [&](const char* name) { return nb::cast<std::string>(kernel.attr(name)); };
  return {.name = text("name"),
          .device = text("device") == "cuda" ? DeviceKind::kCuda : DeviceKind::kCpu,
          .make = [shared = share(kernel)](
                      const GemmSetup& setup) { return make_function(*shared, setup); },
          .idea = "a Python function",
          .takes = {"precision", "pad", "adds-to-c"},
          .version = text("sha256").substr(0, 12)};
}

}  // namespace mnisttrain
