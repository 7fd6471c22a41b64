// mnisttrain._core: the commands of the program, for the thin layer in mnisttrain/. Settings and
// results cross as the same text that the command line takes and prints.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "experiments/report/report.h"
#include "kernels/worker/worker.h"
#include "models/checkpoint/inputs.h"
#include "python/function.h"
#include "src/cli.h"
#include "src/command.h"
#include "src/commands/check_printer.h"

namespace mnisttrain {
namespace {

namespace nb = nanobind;

Command command_named(const std::string& name) {
  const std::vector<Command> commands = all_commands();
  return *std::ranges::find(commands, name, &Command::name);
}

// `load` makes a Kernel of a .py file and the name of a function in it.
Registry backends_with(const nb::object& load) {
  Registry registry = builtin_backends();
  registry.python_file = [&load](const std::string& file, const std::string& function) {
    const nb::gil_scoped_acquire gil;
    return entry_for_function(load(file, function));
  };
  return registry;
}

// Runs a command in this process. `output` has the methods line, notice and progress. `train`
// leaves its model in the file `model`.
void run(const std::string& name, const SettingTexts& flags,
         const std::vector<std::string>& operands, const std::vector<nb::object>& kernels,
         const nb::object& load, const nb::object& output, const Path& model) {
  forbid_forks();  // the interpreter may have threads, and may have started CUDA
  Registry registry = backends_with(load);
  for (const nb::object& kernel : kernels) registry.entries.push_back(entry_for_function(kernel));

  // An interrupt first ends the work as Ctrl-C ends the program, which saves a run.
  std::optional<nb::python_error> interrupt;
  const auto tell = [&](const char* method, const auto&... arguments) {
    const nb::gil_scoped_acquire gil;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (method != nullptr) output.attr(method)(arguments...);
    } catch (const nb::python_error& error) {
      interrupt.emplace(error);
      fail(Status::kInterrupted, "interrupted");
    }
  };
  const auto bytes = [](std::string_view text) {
    return json_line(std::string(text));
  };  // as valid UTF-8
  Terminal terminal(
      [&](std::string_view line) { tell("line", std::string(line)); },
      {[&](const std::string& text) {
         tell("notice", Json::parse(bytes(text)).get<std::string>());
       },
       [&](const std::string& task, double fraction) { tell("progress", task, fraction); },
       [&] { tell(nullptr); }});
  Checkpoint trained{};
  Invocation invocation{flags, operands, registry, terminal, &trained};
  try {
    const nb::gil_scoped_release released;
    command_named(name).run(invocation);
    if (trained.run) save_checkpoint(model, std::move(trained));
  } catch (const Error&) {
    if (interrupt) throw nb::python_error(*interrupt);
    throw;
  }
}

// The program itself.
int run_program_with(const std::vector<std::string>& arguments, const nb::object& load) {
  Registry registry = backends_with(load);
  const auto python = nb::cast<std::string>(nb::module_::import_("sys").attr("executable"));
  registry.program = {python, "-m", "mnisttrain"};
  const nb::gil_scoped_release released;
  return run_command_line(arguments, registry);
}

// C = A · B for dense matrices at these addresses, which are the device's own if `resident`.
void multiply(const Backend& backend, const std::vector<std::uintptr_t>& addresses, int m, int n,
              int k, bool resident) {
  Device& device = *backend.device;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python's libraries give an address as a number
  const auto at = [&](int which) { return reinterpret_cast<float*>(addresses.at(which)); };
  const auto cells = [&](std::size_t rows, int cols) { return resident ? 0 : rows * cols; };
  const Buffer<float> a(device, {at(0), cells(m, k)}), b(device, {at(1), cells(k, n)}),
      c(device, cells(m, n));
  const auto place = [&](int which, const Buffer<float>& copy) {
    return resident ? at(which) : copy.data();
  };
  (*backend.gemm)({{place(0, a), m, k, k}, {place(1, b), k, n, n}, {place(2, c), m, n}});
  device.copy(at(2), c.data(), sizeof(float) * c.size());
  device.wait();
}

}  // namespace

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      PyErr_Format(error.status() == Status::kBadInput ? PyExc_ValueError : PyExc_RuntimeError,
                   "%s", error.what());
    }
  });
  module.attr("version") = version();
  module.def("run", run);
  module.def("main", run_program_with);
  module.def("flags", [](const std::string& command) {
    std::vector<std::string> names;
    for (const Flag& flag : command_named(command).flags) names.push_back(flag.name);
    return names;
  });
  module.def("backends", [] {
    std::vector<std::string> names{"auto", "all"};
    for (const BackendEntry& entry : builtin_backends().entries) names.push_back(entry.name);
    return names;
  });
  module.def("describe_check", [](const std::string& event) {
    return describe_check(Json::parse(event), Terminal({}, {}));
  });
  module.def("report", [](const std::string& rows) {
    const Document report = make_report(Json::parse(rows));
    return std::pair(report.text(), report.html());
  });
  module.def("copy_checkpoint", [](const Path& from, const Path& to, const std::string& normalize) {
    require_checkpoint_path(to);
    save_checkpoint(to, load_model(from, normalize, {}));
  });
  nb::class_<Backend>(module, "Backend")
      .def("__init__",
           [](Backend* self, const SettingTexts& flags) {
             forbid_forks();
             // These two skip the zeros of A, and with them a NaN or an infinity in B.
             Registry registry = builtin_backends();
             std::erase(registry.ranking, "tensor");
             std::ranges::replace(registry.ranking, std::string("sparse"), "blocked");
             Backend backend = open_backend(registry, parse_settings(flags));
             backend.require_layered("multiply");
             new (self) Backend(std::move(backend));
           })
      .def_prop_ro("device", [](const Backend& self) { return name_of(self.device->kind()); })
      .def("multiply", multiply, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace mnisttrain
