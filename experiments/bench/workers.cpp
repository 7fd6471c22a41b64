#include "experiments/bench/workers.h"

#include <algorithm>

#include "experiments/rows.h"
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
  std::ranges::stable_partition(rows, [](const Json& row) { return row["event"] != "failure"; });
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
      ask(i, std::nullopt);
      opened_.push_back(i);
    } catch (const Error& error) {
      if (error.status() == Status::kInterrupted || error.status() == Status::kUnavailable) throw;
      if (registry_.find(settings_[i].gemm).is_users())
        listener_.notice(error.what());  // the row has only its first line
      unopened_.push_back(failure_row(as_utf8(settings_[i].gemm), error.what()));
    }
  }
}

std::vector<Json> BenchWorkers::run(const Shape& shape) {
  std::vector<std::string> names(opened_.size());
  std::ranges::transform(opened_, names.begin(), [&](std::size_t i) { return settings_[i].gemm; });
  std::vector<Json> rows = take_turns(
      shape, names, [&](std::size_t i) { return ask(opened_[i], shape); }, listener_);
  for (auto& [key, worker] : workers_)
    worker.show_output(key < settings_.size() ? settings_[key].gemm : "A kernel");
  rows.insert(rows.end(), unopened_.begin(), unopened_.end());
  return rows;
}

Worker& BenchWorkers::worker_for(std::size_t backend) {
  const BackendEntry& entry = registry_.find(settings_[backend].gemm);
  const bool alone = entry.is_users() && entry.device == DeviceKind::kCpu;
  const auto serve_request = [this](const Json& request, const Listener&) {
    return serve(request);
  };
  return workers_.try_emplace(alone ? backend : settings_.size(), serve_request, listener_)
      .first->second;
}

// Without a shape it only opens the backend.
Json BenchWorkers::ask(std::size_t backend, const std::optional<Shape>& shape) {
  return worker_for(backend).ask({{"backend", backend}, {"shape", or_null(shape)}}, rules_.timeout);
}

Json BenchWorkers::serve(const Json& request) {
  const std::size_t i = request["backend"];
  if (!backends_.contains(i))
    backends_.emplace(i, registry_.find(settings_[i].gemm).open(settings_[i].backend_options()));
  if (request["shape"].is_null()) return {};
  const auto shape = request["shape"].get<Shape>();
  if (!heat_ || heat_->shape() != shape) heat_.emplace(shape, rules_);
  return heat_->take_turn(backends_.at(i));
}

}  // namespace mnisttrain
