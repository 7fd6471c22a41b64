#include "experiments/sweep/kernel_checks.h"

#include <chrono>

#include "experiments/rows.h"
#include "experiments/sweep/sweep_plan.h"
#include "kernels/check/examine.h"
#include "kernels/check/subject.h"
#include "models/settings/backend_choice.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

// Only building a kernel shows all that goes into it.
std::string version_now(const BackendEntry& entry, const Settings& settings,
                        const Listener& listener) {
  try {
    Subject subject(entry, settings.backend_options(), settings.timeout.value_or(0), listener);
    return subject.open().traits.version;
  } catch (const Error& error) {
    if (error.status() == Status::kInterrupted || error.status() == Status::kUnavailable) throw;
    return "broken";
  }
}

}  // namespace

KernelChecks::KernelChecks(const std::vector<Json>& earlier, LineFile& log) : log_(log) {
  for (const Json& row : current_rows(earlier)) {
    if (row["event"] == "check" && row.value("outcome", Json()) == "passed")
      latest_[plain_text(row.value("kernel", Json()))] = row;
  }
}

std::string KernelChecks::kernel_of(const SettingTexts& texts) {
  return describe_settings(backend_texts(texts));
}

void KernelChecks::check(const SettingTexts& texts, const Registry& registry,
                         const Listener& listener) {
  const std::string kernel = kernel_of(texts);
  const Settings settings = parse_settings(texts);
  if (latest_.contains(kernel) || settings.no_check) {
    versions_[kernel] = version_now(registry.find(settings.gemm), settings, listener);
    if (latest_.contains(kernel) && latest_[kernel]["version"] == versions_[kernel]) return;
  }
  latest_.erase(kernel);
  if (settings.no_check) return;
  Json row = new_row("check");
  row["kernel"] = kernel;
  row.update(examine(registry, settings.gemm, settings.backend_options(), {},
                     settings.timeout.value_or(0), listener));
  versions_[kernel] = row["version"];
  record(row);
  listener.notice(fmt::format("{}: {}{}", kernel, plain_text(row["outcome"]),
                              row["passed"] ? "" : ", " + plain_text(row["diagnosis"])));
}

std::string KernelChecks::version(const SettingTexts& texts) const {
  const auto found = versions_.find(kernel_of(texts));
  return found == versions_.end() ? "" : found->second;
}

bool KernelChecks::failed(const SettingTexts& texts) const {
  const auto found = latest_.find(kernel_of(texts));
  return found != latest_.end() && found->second.value("passed", Json()) != true;
}

void KernelChecks::link(Json& row, const std::vector<SettingTexts>& runs) {
  const auto texts = std::ranges::find_if(runs, [&](const SettingTexts& run) {
    return row.value("gemm", row.value("what", Json())) == as_utf8(run.at("gemm")) ||
           runs.size() == 1;
  });
  if (texts == runs.end() || !latest_.contains(kernel_of(*texts))) return;
  Json checked = latest_[kernel_of(*texts)];
  row.update({{"kernel", checked["kernel"]}, {"version", checked["version"]}});
  if (row["event"] != "failure" || !row.contains("outcome")) return;
  checked.update({{"passed", false},
                  {"outcome", row["outcome"]},
                  {"diagnosis", "other"},
                  {"explanation", "It passed the check, but failed while it was timed: " +
                                      plain_text(row["reason"])}});
  record(checked);
}

void KernelChecks::record(Json row) {
  row["checked_at"] =
      std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  log_.append(json_line(row));
  latest_[row["kernel"]] = row;
}

}  // namespace mnisttrain
