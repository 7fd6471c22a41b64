#include "kernels/check/examine.h"

#include <algorithm>
#include <cstring>

#include "kernels/check/accident.h"
#include "kernels/check/check_fusion.h"
#include "kernels/check/diagnose.h"
#include "kernels/own/adapter.h"
#include "kernels/own/own.h"
#include "kernels/watchdog.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

// A case that would take longer, at the best speed so far, is left out.
constexpr double kCaseSeconds = 0.3, kHugeCaseSeconds = 1.5;

// Its multiply-adds are past 2³¹, and twice as many overflow an int to below 0 too. B fits a cache.
constexpr Shape kHuge{13000, 512, 520};

// The cases that a kernel gets as they are come first, since an adapter's copies have no guards.
// Within those, small ones come first, so that the first failure is a simple one.
std::vector<Trial> table_of_trials(bool adapted) {
  const std::vector<GemmCase> cases = gemm_cases();
  std::vector<Trial> trials;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const GemmCase& c = cases[i];
    const bool small = c.shape.flops() < 3e6;
    if (c.shape.op() == "NN" && c.layout == Layout::kDense && c.values == Values::kRandom)
      trials.push_back({{c.shape}, small ? 2 : 1, true});
    // What an adapter does for its kernel needs few cases.
    if (adapted && c.values <= Values::kIntegers && !(small && i % 7 == 0)) continue;
    trials.push_back({c});
    trials.back().product.seed = static_cast<int>(i / 2 % 2);
  }
  // Large enough for threads, and repeated so that a race between them shows.
  trials.push_back({{{97, 131, 67}}, 10});
  trials.push_back({{{384, 320, 272}}, 2});
  // And large enough for the paths that a tuned backend keeps for large products.
  for (const Values values : {Values::kPositive, Values::kScaled, Values::kWideRange}) {
    if (!adapted) trials.push_back({{.shape = {640, 520, 530}, .values = values}});
  }
  std::ranges::stable_sort(trials, {}, [](const Trial& t) {
    return std::tuple(t.product.shape.flops() == 0, !t.plain(), t.product.shape.flops());
  });
  trials.push_back({{kHuge}});
  return trials;
}

std::vector<Trial> trials_of(const std::vector<Shape>& shapes) {
  std::vector<Trial> trials;
  for (const Shape& s : shapes) {
    const double bytes = sizeof(float) * (1.0 * s.m * s.k + 1.0 * s.k * s.n + 1.0 * s.m * s.n);
    if (8 * bytes > static_cast<double>(free_memory_bytes()))
      refuse("the matrices of {} take {}, which is too much to check", s.name(),
             format_bytes(bytes));
    trials.insert(trials.end(), {{{s}},
                                 {{.shape = s, .values = Values::kIntegers, .seed = 1}},
                                 {{s}, 2, true},
                                 {{s}, s.flops() < 1e8 ? 10 : 2},
                                 {{s, 2, -0.25, Layout::kPadded}},
                                 {{s, 1, 1, Layout::kMisaligned}}});
    for (const Values values : {Values::kPositive, Values::kScaled, Values::kWideRange})
      trials.push_back({{.shape = s, .values = values}});
  }
  return trials;
}

// The backend, in a worker that is replaced whenever a trial ends it.
class Subject {
 public:
  Subject(const BackendEntry& entry, BackendOptions options, double timeout,
          const Listener& listener)
      : entry_(entry),
        options_(std::move(options)),
        timeout_(timeout),
        worker_([this](const std::string& request, const Listener&) { return serve(request); },
                listener) {}

  // Returns what there is to know about it, and for a fused backend the result of its check.
  Json open() {
    try {
      return worker_.ask("", timeout_);
    } catch (const Error& error) {
      // A GPU has to run that experiment in the worker itself, where a fault ends it.
      if (error.status() != Status::kFailed || !worker_.activity().experimenting) throw;
      worker_.end();
      options_.gemm.signature = kByNames;
      return worker_.ask("", timeout_);
    }
  }

  Observation run(const Trial& trial, bool anew) {
    if (anew) worker_.end();
    try {
      const double timeout = timeout_ > 0 && trial.timeout > 0 ? std::min(timeout_, trial.timeout)
                                                               : timeout_ + trial.timeout;
      return Observation::from_json(
          worker_.ask({reinterpret_cast<const char*>(&trial), sizeof trial}, timeout));
    } catch (const Error& error) {
      if (error.status() != Status::kFailed) throw;
      worker_.end();
      const Shape given = shape_of(worker_.activity());
      return {accident_of(error).value_or("crashed"), given.m > 0 ? given : trial.product.shape,
              error.what()};
    }
  }

  void show_output() { worker_.show_output(entry_.name); }

 private:
  Json serve(const std::string& request) {
    if (!backend_) backend_ = entry_.open(options_);
    if (Trial trial{}; !request.empty()) {
      std::memcpy(&trial, request.data(), sizeof trial);
      return run_trial(*backend_, trial).to_json();
    }
    const auto* adapter = dynamic_cast<const Adapter*>(backend_->gemm.get());
    Json about{{"precision", name_of(backend_->gemm->precision())},
               {"facts", backend_->gemm->facts()},
               {"adapted", adapter != nullptr && !adapter->abilities().everything},
               {"square", adapter != nullptr && adapter->abilities().square},
               {"mirrored", adapter != nullptr && adapter->abilities().column_major}};
    if (const auto fused = backend_->fused()) {
      const CheckResult result = check_fusion(*fused, *backend_->device);
      about["fused"] = {
          {"cases", result.cases}, {"failed", result.failed}, {"worst_error", result.worst_error}};
      if (result.failed > 0)
        about["fused"].update({{"outcome", "wrong"},
                               {"first_failure", result.first_failure},
                               {"explanation", result.first_failure}});
    }
    return about;
  }

  const BackendEntry& entry_;
  BackendOptions options_;
  double timeout_;
  std::optional<Backend> backend_;
  Worker worker_;
};

std::string rerun_command(const std::string& name, const GemmOptions& o, const Shape& shape) {
  std::string command = fmt::format("mnisttrain check --gemm {} --shapes {}", shell_word(name),
                                    replace_all(shape.name(), ":NN", ""));
  const std::string precision = o.precision == Precision::kFp32 ? "" : name_of(o.precision);
  for (const auto& [flag, value] : {std::pair("signature", o.signature),
                                    {"pad", o.pad},
                                    {"block", o.block},
                                    {"cflags", o.cflags},
                                    {"blas", o.blas},
                                    {"precision", precision},
                                    {"tile", o.tile ? std::to_string(*o.tile) : ""}}) {
    if (!value.empty()) command += fmt::format(" --{}={}", flag, shell_word(value));
  }
  return command + (o.adds_to_c ? " --adds-to-c" : "");
}

Json lesson_fields(const Lesson& lesson, const Json& about, const std::string& name,
                   const GemmOptions& options) {
  Shape s = lesson.smallest.shape;
  std::vector<std::string> lines{
      fmt::format("The smallest product that fails is {}×{} times {}×{}{}: {}.", s.m, s.k, s.k, s.n,
                  s.op() == "NN" ? "" : " (" + s.op() + ")", lesson.smallest.failure),
      about["mirrored"] ? "To this column-major kernel, that is the transposes in the other order. "
                          "What follows is as it sees them."
                        : "",
      lesson.map, lesson.cause, lesson.holds};
  if (about["adapted"] && (lesson.diagnosis == "other" || lesson.diagnosis == "out_of_bounds") &&
      lesson.holds.empty())
    lines.push_back(fmt::format("If it was not read as you meant, say how with --signature{}.",
                                name.find(".cu") != std::string::npos ? " or --block" : ""));
  s.m = std::max(s.m, 1), s.n = std::max(s.n, 1), s.k = std::max(s.k, 1);
  lines.push_back("To run that case again: " + rerun_command(name, options, s));
  if (lesson.diagnosis == "not_repeatable")
    lines.emplace_back("It may pass by chance; the whole check gives it more occasions to fail.");
  std::erase(lines, "");
  return {{"outcome", lesson.outcome},
          {"diagnosis", lesson.diagnosis},
          {"smallest_failure", {{"op", s.op()}, {"m", s.m}, {"n", s.n}, {"k", s.k}}},
          {"explanation", join(lines, "\n")}};
}

// Returns the fields of the event.
Json run_trials(Subject& subject, const Json& about, const std::vector<Shape>& shapes,
                const std::function<Json(const Trial&, const Observation&)>& explain) {
  CheckResult result;
  std::optional<std::pair<Trial, Observation>> failure;
  int skipped = 0;
  bool varies = false;
  double speed = 0;
  Shape last{};
  for (Trial trial : shapes.empty() ? table_of_trials(about["adapted"]) : trials_of(shapes)) {
    const Shape& s = trial.product.shape;
    const double side = std::max({s.m, s.n, s.k}),
                 flops = about["square"] ? 2 * side * side * side : s.flops();
    const bool huge = shapes.empty() && s == kHuge, demanded = !shapes.empty() && s != last;
    if (huge && failure) continue;
    // An overflow usually ends a call at once, so a slow kernel is still tried for a moment.
    const bool too_slow = huge && flops > speed * kHugeCaseSeconds;
    if (too_slow) trial.timeout = kCaseSeconds;
    if (huge && about["square"]) trial.product.shape = {1512, 1512, 1512};
    if (!huge && !demanded && speed > 0 &&
        (flops * trial.calls > speed * kCaseSeconds || (about["square"] && side > 1500))) {
      ++skipped;
      continue;
    }
    if (too_slow && !can_fork()) {
      ++skipped;
      continue;
    }
    last = s;
    const Observation seen = subject.run(trial, false);
    if (trial.timeout > 0 && seen.outcome == "timed_out") {
      ++skipped;
      continue;
    }
    trial.timeout = 0;
    result.add(trial.product.name(), [&] { return Verdict{seen.failure, seen.error}; });
    speed = std::max(speed, seen.shape.flops() / std::max(seen.seconds, 1e-6));
    varies |= seen.variation > 0;
    if (!seen.passed() && !failure) failure = {trial, seen};
    if (!seen.passed() && seen.outcome != "wrong") break;
  }
  subject.show_output();
  Json fields{{"cases", result.cases},
              {"failed", result.failed},
              {"worst_error", result.worst_error},
              {"skipped", skipped},
              {"same_bits", !varies}};
  if (!failure) return fields;
  fields["first_failure"] = result.first_failure;
  fields.update(explain(failure->first, failure->second));
  return fields;
}

}  // namespace

Json examine(const Registry& registry, const std::string& name, const BackendOptions& options,
             const std::vector<Shape>& shapes, double timeout, const Listener& listener) {
  Json event{{"event", "check"},
             {"gemm", name},
             {"precision", name_of(options.gemm.precision)},
             {"passed", true},
             {"cases", 0},
             {"failed", 0},
             {"worst_error", 0},
             {"first_failure", nullptr},
             {"outcome", "passed"},
             {"diagnosis", nullptr},
             {"smallest_failure", nullptr},
             {"convention", nullptr},
             {"explanation", nullptr},
             {"skipped", 0},
             {"same_bits", true},
             {"no_graph", nullptr},
             {"source_sha256", is_kernel_file(name) ? Json(source_sha256(name)) : Json()}};
  Subject subject(registry.find(name), options, timeout, listener);
  Json about;
  try {
    about = subject.open();
  } catch (const Error& error) {
    const bool bad_file = error.status() == Status::kBadInput && registry.find(name).is_users();
    if (error.status() != Status::kFailed && !bad_file) throw;
    event.update({{"outcome", bad_file ? "not_compiled" : accident_of(error).value_or("crashed")},
                  {"first_failure", split(error.what(), '\n')[0]},
                  {"explanation", error.what()}});
  }
  if (about.contains("fused")) {
    event.update(about["fused"]);
  } else if (!about.is_null()) {
    event.update(
        run_trials(subject, about, shapes, [&](const Trial& failed, const Observation& seen) {
          const Probe probe = [&](const Trial& trial, bool anew) {
            return subject.run(trial, anew);
          };
          return lesson_fields(diagnose(probe, failed, seen, about["mirrored"]), about, name,
                               options.gemm);
        }));
  }
  if (!about.is_null()) {
    event["precision"] = about["precision"];
    for (const char* fact : {"convention", "no_graph"})
      event[fact] = about["facts"].value(fact, Json());
  }
  event["passed"] = event["outcome"] == "passed";
  if (!event["passed"] && event["diagnosis"].is_null()) event["diagnosis"] = "other";
  return event;
}

}  // namespace mnisttrain
