#include "experiments/bench/workers.h"

#include <algorithm>

#include "experiments/rows.h"
#include "kernels/own/adapter.h"
#include "support/text.h"

namespace mnisttrain {

std::vector<Json> take_turns(const Shape& shape, const std::vector<std::string>& names,
                             const std::function<Json(std::size_t)>& take_turn,
                             const Listener& listener) {
  std::vector<Json> rows(names.size());
  for (int round = 0; std::ranges::any_of(rows, &Json::is_null); ++round) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      listener.progress(shape.name(), std::min(1.0, 1.0 * round / kBenchRounds));
      try {
        if (rows[i].is_null()) rows[i] = take_turn(i);
      } catch (const KernelError& error) {
        const std::string reason =
            error.fault.fatal()
                ? error.what()
                : fmt::format("wrong result: {}; `mnisttrain check` looks for the cause",
                              error.what());
        rows[i] = failure_row(fmt::format("{} on {}", as_utf8(names[i]), shape.name()), reason);
        rows[i].update({{"gemm", as_utf8(names[i])}, {"outcome", error.fault.outcome()}});
      }
    }
  }
  std::stable_partition(rows.begin(), rows.end(),
                        [](const Json& row) { return row["event"] != "failure"; });
  return rows;
}

BenchWorkers::BenchWorkers(const Registry& registry, std::vector<Settings> backends,
                           double budget_seconds, bool cold, Listener listener)
    : registry_(registry),
      settings_(std::move(backends)),
      ballast_(cold ? kBallastBytes : 0, 1),
      rules_{budget_seconds, ballast_, settings_.empty() ? 0 : settings_[0].timeout.value_or(0)},
      listener_(std::move(listener)) {
  for (std::size_t i = 0; i < settings_.size(); ++i) {
    try {
      const Json about = ask(i, std::nullopt);
      opened_.emplace_back(i, about["fixed"].get<Shape>());
      add_reference_for(i, about["input"], about["output"]);
    } catch (const Error& error) {
      if (error.status() == Status::kInterrupted || error.status() == Status::kUnavailable) throw;
      if (registry_.find(settings_[i].gemm).is_users())
        listener_.notice(error.what());  // the row has only its first line
      unopened_.push_back(failure_row(as_utf8(settings_[i].gemm), error.what()));
    }
  }
}

// The library is then timed on those types too, if it is among the backends and has them.
void BenchWorkers::add_reference_for(std::size_t backend, Element input, Element output) {
  const bool on_gpu = registry_.find(settings_[backend].gemm).device == DeviceKind::kCuda;
  const std::string library = on_gpu ? "cublas" : "blas";
  const auto found = std::ranges::find(settings_, library, &Settings::gemm);
  const bool has_type =
      input == Element::kDouble
          ? output == input
          : on_gpu && is_16_bit_float(input) && (output == input || output == Element::kFloat);
  const auto is_there = [&](const Settings& s) {
    return s.gemm == library && s.options.input == input;
  };
  if (!has_type || found == settings_.end() || std::ranges::any_of(settings_, is_there)) return;
  Settings reference = *found;
  reference.options.input = input;
  reference.options.output = output;
  settings_.push_back(reference);
  workers_.erase(kShared);  // whose process knows only the earlier backends
}

std::vector<Shape> BenchWorkers::fixed_shapes() const {
  std::vector<Shape> shapes;
  for (const auto& [backend, fixed] : opened_) {
    if (fixed.m > 0 && std::ranges::count(shapes, fixed) == 0) shapes.push_back(fixed);
  }
  return shapes;
}

std::vector<Json> BenchWorkers::run(const Shape& shape) {
  std::vector<std::size_t> backends;
  std::vector<std::string> names;
  std::vector<Json> left_out = unopened_;
  for (const auto& [backend, fixed] : opened_) {
    const std::string& name = settings_[backend].gemm;
    if (fixed.m > 0 && fixed != Shape{shape.m, shape.n, shape.k}) {
      left_out.push_back(
          unavailable_row(as_utf8(name) + " for other shapes", "it takes only " + fixed.name()));
      continue;
    }
    backends.push_back(backend);
    names.push_back(name);
  }
  std::vector<Json> rows = take_turns(
      shape, names, [&](std::size_t i) { return ask(backends[i], shape); }, listener_);
  for (auto& [key, worker] : workers_)
    worker.show_output(key != kShared ? settings_[key].gemm : "A kernel");
  rows.insert(rows.end(), left_out.begin(), left_out.end());
  return rows;
}

Worker& BenchWorkers::worker_for(std::size_t backend) {
  const BackendEntry& entry = registry_.find(settings_[backend].gemm);
  const bool alone = entry.is_users() && entry.device == DeviceKind::kCpu;
  const auto serve_request = [this](const Json& request, const Listener&) {
    return serve(request);
  };
  return workers_.try_emplace(alone ? backend : kShared, serve_request, listener_).first->second;
}

// Without a shape it only opens the backend.
Json BenchWorkers::ask(std::size_t backend, const std::optional<Shape>& shape) {
  return worker_for(backend).ask({{"backend", backend}, {"shape", or_null(shape)}}, rules_.timeout);
}

Json BenchWorkers::serve(const Json& request) {
  const std::size_t i = request["backend"];
  if (!backends_.contains(i))
    backends_.emplace(i, registry_.find(settings_[i].gemm).open(settings_[i].backend_options()));
  if (request["shape"].is_null()) {
    const Abilities& can = traits_of(*backends_.at(i).gemm).can;
    return {{"fixed", can.fixed}, {"input", can.input}, {"output", can.output}};
  }
  const auto shape = request["shape"].get<Shape>();
  if (!heat_ || heat_->shape() != shape) heat_.emplace(shape, rules_);
  return heat_->take_turn(backends_.at(i));
}

}  // namespace mnisttrain
