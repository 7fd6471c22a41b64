#include "experiments/sweep/timed_run.h"

#include "experiments/rows.h"
#include "models/classify.h"
#include "models/settings/backend_choice.h"
#include "models/training/audit.h"
#include "models/training/events.h"
#include "support/timing.h"

namespace mnisttrain {

Json timed_run(const Settings& settings, const LoadedData& loaded, const Registry& registry,
               double budget, double first_epoch_budget, const Listener& listener) {
  const Stopwatch setup;
  Backend backend = open_backend(registry, settings);
  if (const std::string obstacle = backend.obstacle(settings.step_shape(loaded.data));
      !obstacle.empty()) {
    const std::string model = settings.architecture(loaded.data).name();
    return unavailable_row(fmt::format("{} for {}", backend.name, model), obstacle);
  }
  const Audit audit(settings, loaded.data, backend);
  Trainer trainer(settings, loaded.data, backend);
  const double setup_seconds = setup.seconds();

  const Listener stoppable{.progress = [&](const std::string&, double) { listener.may_stop(); }};
  std::vector<EpochResult> epochs{audit.epoch(trainer, stoppable, first_epoch_budget)};
  double spent = epochs[0].train_seconds;
  while (epochs[0].test && !trainer.finished() && spent + epochs.back().train_seconds <= budget) {
    listener.may_stop();
    epochs.push_back(audit.epoch(trainer, stoppable));
    spent += epochs.back().train_seconds;
  }
  if (epochs[0].test) audit.evaluation(trainer);
  audit.steps(trainer);

  Json row = start_event(settings, loaded.data, backend);
  for (const char* local : {"data", "test_data", "data_source", "offline"}) row.erase(local);
  row.update(new_row("run"));
  row.update({{"data_hash", loaded.hash},
              {"test_hash", loaded.test_hash},
              {"estimate", !epochs[0].test},
              {"setup_seconds", setup_seconds}});
  const int batch = std::min(settings.batch_size, loaded.data.train.size());
  if (const double factor = backend.padding_factor(trainer.architecture().products(batch));
      factor > 1)
    row["padding_share"] = 1 - 1 / factor;
  row["changed"] = Json::array();  // so that a peer can tell what it would have to implement
  for (const auto& [name, text] : changed_texts(settings)) {
    const Setting& setting = *find_setting(name);
    if (!setting.pooled && setting.group != SettingGroup::kBackend)
      row["changed"].push_back(setting.field());
  }
  row.update(outcome_fields(epochs, loaded.data.train.size()));
  if (!epochs[0].test &&
      registry.find(backend.name).is_users()) {  // to show that it learns, however slow it is
    Backend ours = builtin_backends().open("blocked", {{usable_cores()}});
    row["test_accuracy"] = assess(trainer.state().model, loaded.data.test, ours, {}).accuracy;
  }
  for (const EpochResult& epoch : epochs) {
    row["history"].push_back(epoch_event(epoch));
    row["history"].back().erase("event");
  }
  settle_schema(row);
  return row;
}

}  // namespace mnisttrain
