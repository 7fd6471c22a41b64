#include "experiments/bench_worker.h"

#include <algorithm>

#include "experiments/bench.h"
#include "experiments/rows.h"
#include "experiments/shapes.h"
#include "kernels/own/own.h"

namespace mnisttrain {

BenchWorker::BenchWorker(const Registry& registry, std::vector<Settings> backends,
                         double budget_seconds, bool cold, const Listener& listener)
    : registry_(registry),
      settings_(std::move(backends)),
      budget_seconds_(budget_seconds),
      cold_(cold),
      worker_([this](const std::string& request,
                     const Listener& inner) { return serve(Json::parse(request), inner); },
              listener) {}

std::vector<Json> BenchWorker::run(const Shape& shape) {
  std::vector<Json> failures;
  for (Json left_out = Json::array(); !settings_.empty();) {
    try {
      std::vector<Json> rows =
          worker_.ask(json_line({shape.name(), left_out}), settings_[0].timeout.value_or(0));
      worker_.show_output("A kernel");
      rows.insert(rows.end(), failures.begin(), failures.end());
      return rows;
    } catch (const Error& error) {
      const std::string name = worker_.activity().backend.data();
      const std::size_t before = left_out.size();
      for (std::size_t i = 0; i < settings_.size(); ++i) {
        if (settings_[i].gemm == name && std::count(left_out.begin(), left_out.end(), i) == 0)
          left_out.push_back(i);
      }
      if (error.status() != Status::kFailed || left_out.size() == before) throw;
      worker_.end();
      failures.push_back(failure_row(fmt::format("{} on {}", name, shape.name()), error.what()));
    }
  }
  return failures;
}

Json BenchWorker::serve(const Json& request, const Listener& listener) {
  if (const Json& left_out = request[1]; left_out != left_out_) {
    left_out_ = left_out;
    backends_.clear(), unopened_.clear();
    // The CPU's come first, since the experiment on a user's kernel cannot fork once CUDA has
    // started.
    std::map<std::size_t, Backend> opened;
    for (const DeviceKind kind : {DeviceKind::kCpu, DeviceKind::kCuda}) {
      for (std::size_t i = 0; i < settings_.size(); ++i) {
        const BackendEntry& entry = registry_.find(settings_[i].gemm);
        if (entry.device != kind || std::count(left_out.begin(), left_out.end(), i) > 0) continue;
        note_backend(entry.name);
        try {
          opened.emplace(i, entry.open(settings_[i].backend_options()));
        } catch (const Error& error) {
          if (error.status() == Status::kFailed) throw;
          if (is_kernel_file(entry.name))
            listener.notice(error.what());  // the row has only its first line
          unopened_.push_back(failure_row(entry.name, error.what()));
        }
      }
    }
    for (auto& [place, backend] : opened) backends_.push_back(std::move(backend));
  }
  note_backend("");
  std::vector<Json> rows =
      bench_shape(parse_shapes(request[0])[0], backends_, budget_seconds_, listener, cold_);
  rows.insert(rows.end(), unopened_.begin(), unopened_.end());
  return rows;
}

}  // namespace mnisttrain
