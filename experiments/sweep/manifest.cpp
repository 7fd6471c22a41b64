#include "experiments/sweep/manifest.h"

#include "experiments/rows.h"
#include "support/text.h"

namespace mnisttrain {

void claim_folder(const Path& folder, const SweepPlan& plan, const std::vector<LoadedData>& data) {
  Json manifest{{"schema", kResultsSchema},
                {"grids", plan.grids},
                {"budget", or_null(plan.budget_seconds)},
                {"data", Json::array()}};
  for (Json& grid : manifest["grids"]) {
    for (const Setting& setting : setting_table()) {
      if (setting.local) grid.erase(setting.name);
    }
  }
  for (const LoadedData& loaded : data)
    manifest["data"].push_back(join({loaded.data.name, loaded.hash, loaded.test_hash}, " "));

  const Path path = folder / "sweep.json";
  if (!std::filesystem::exists(path)) return write_file(path, json_line(manifest) + '\n');
  const auto without_backends = [](const std::string& text) {
    Json settings = parse_json(text);
    if (!settings.contains("grids")) return settings;
    for (Json& grid : settings["grids"]) {
      if (grid.is_object()) grid.erase("gemm");
    }
    return settings;
  };
  const Json difference =
      Json::diff(without_backends(read_file(path, 1 << 26)), without_backends(json_line(manifest)));
  if (difference.empty()) return;
  refuse(
      "{} holds a sweep with other settings: its sweep.json differs at {}\nUse the same "
      "settings, or another --out",
      folder.string(), plain_text(difference[0]["path"]));
}

}  // namespace mnisttrain
