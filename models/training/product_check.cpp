#include "models/training/product_check.h"

#include <algorithm>

#include "kernels/check/spot_check.h"
#include "models/settings/backend_choice.h"

namespace mnisttrain {

ProductCheck::ProductCheck(const Settings& settings, const Dataset& data, const Backend& backend,
                           double seconds)
    : settings_(settings), data_(data), backend_(backend), seconds_(seconds) {
  require_fit(settings, data, backend);
  const auto add = [&](int examples, int batch_size, bool training) {
    for (const int rows : {std::min(examples, batch_size), examples % batch_size}) {
      for (const Shape& shape : settings.architecture(data).products(rows)) {
        if (rows > 0 && (training || shape.op() == "NN") && std::ranges::count(shapes_, shape) == 0)
          shapes_.push_back(shape);
      }
    }
  };
  if (!backend.fused()) add(data.train.size(), settings.batch_size, true);
  for (const Split* held : {&data.test, &data.validation}) add(held->size(), kTestBatchSize, false);
  if (!settings.no_check) spot_check(backend, shapes_, 1, seconds);
}

void ProductCheck::around(const std::function<void()>& train, const Listener& listener,
                          const TrainingState* start) const {
  try {
    train();
  } catch (const Diverged& diverged) {
    blame_backend(diverged, listener, start);
    throw;
  }
  if (!settings_.no_check) spot_check(backend_, shapes_, 2, seconds_);
}

void ProductCheck::blame_backend(const Diverged& diverged, const Listener& listener,
                                 const TrainingState* start) const {
  spot_check(backend_, shapes_, 2, seconds_);
  if (!runs_foreign_code(settings_)) return;
  // A fault may be too rare for that check, so the same training is tried on a backend of ours.
  Backend ours = builtin_backends().open("blocked", {{usable_cores()}});
  Trainer trainer(settings_, data_, ours, start);
  while (!trainer.finished() && trainer.train_epoch(listener).epoch < diverged.epoch) continue;
  fail(Status::kFailed,
       "the loss stopped being finite in epoch {} with {}, and does not with blocked\nLook for a "
       "rare fault in it, such as a race",
       diverged.epoch, backend_.name);
}

}  // namespace mnisttrain
