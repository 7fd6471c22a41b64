#include "experiments/configs.h"
#include "experiments/shapes.h"
#include "kernels/check/accident.h"
#include "kernels/check/examine.h"
#include "kernels/check/spot_check.h"
#include "kernels/watchdog.h"
#include "models/training/run.h"
#include "src/command.h"
#include "src/commands/check_printer.h"
#include "src/commands/train_printer.h"
#include "src/interrupt.h"

namespace mnisttrain {
namespace {

// Ends a run whose backend has failed on a product, with what the check finds on that product.
[[noreturn]] void explain_failure(const std::string& failure, const Shape& shape,
                                  const Settings& settings, const Invocation& invocation) {
  invocation.terminal.error(failure);
  const Json event = examine(invocation.registry, settings.gemm, settings.backend_options(),
                             {shape}, settings.timeout.value_or(0), invocation.terminal.listener());
  if (event["passed"])
    fail(Status::kFailed,
         "it passes the check on {} alone, so the fault is rare, or depends on earlier calls",
         shape.name());
  fail(Status::kFailed, "{}", describe_check(event, invocation.terminal));
}

Status train(Invocation& invocation) {
  const SettingTexts given = with_config(invocation.flags);
  if (invocation.flags.contains("config")) {
    for (const char* flag : {"save", "log"})
      invocation.outputs.add(flag, given.contains(flag) ? given.at(flag) : "");
    invocation.outputs.spare({invocation.flags.at("config")});
  }
  Settings settings = parse_settings(backend_texts(given));
  TrainPrinter printer(invocation.terminal, given.contains("json") && given.at("json") == "true");
  Listener listener = invocation.terminal.listener();
  listener.event = [&](const Json& event) {
    if (given.contains("save")) allow_time_to_save();
    printer.print(event);
  };

  // Returns null, or what was wrong, on which product and with which backend.
  const auto run = [&](const std::string& /*request*/, const Listener& inner) {
    try {
      run_training(given, invocation.registry, inner, invocation.trained);
      return Json();
    } catch (const WrongProduct& wrong) {
      return Json{wrong.what(), wrong.shape.name(), wrong.backend};
    }
  };
  Json wrong;
  if (runs_foreign_code(settings) || settings.timeout) {
    Worker worker(run, listener);
    try {
      wrong = worker.ask("", settings.timeout.value_or(0), given.contains("save"));
      worker.show_output(settings.gemm);
    } catch (const Error& error) {
      worker.show_output(settings.gemm);
      const Shape shape = shape_of(worker.activity());
      if (!accident_of(error) || shape.m == 0 || settings.gemm == "auto") throw;
      wrong = {fmt::format("{} failed on {}: {}", settings.gemm, shape.name(), error.what()),
               shape.name(), settings.gemm};
    }
  } else {
    wrong = run("", listener);
  }
  if (wrong.is_null()) return Status::kDone;
  if (!runs_foreign_code(settings)) settings.gemm = wrong[2];
  explain_failure(wrong[0], parse_shapes(wrong[1])[0], settings, invocation);
}

}  // namespace

Command train_command() {
  std::vector<Flag> flags;
  for (const Setting& setting : setting_table()) flags.push_back(flag_for(setting));
  flags.push_back(
      {"config", "FILE",
       "A TOML file, or the recipe quick99, fast99, simard, deep or record; flags override it",
       "Training"});
  return {.name = "train",
          .summary = "Train a model; the default command",
          .flags = flags,
          .examples =
              "  mnisttrain --gemm cuda_tiled --epochs 5\n"
              "  mnisttrain --gemm mine.cu --epochs 1\n"
              "  mnisttrain --gemm blocked --hidden 512,256 --optimizer adamw --schedule cosine\n"
              "  mnisttrain --config fast99\n"
              "  mnisttrain --model linear --dump-weights pictures\n"
              "  mnisttrain --dataset fashion --log runs.csv --save fashion.safetensors\n"
              "  mnisttrain --data train.csv --test-data test.csv",
          .run = train};
}

}  // namespace mnisttrain
