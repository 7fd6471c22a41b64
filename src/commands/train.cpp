#include "experiments/configs.h"
#include "kernels/check/examine.h"
#include "kernels/worker/worker.h"
#include "models/training/run.h"
#include "src/command.h"
#include "src/commands/check_printer.h"
#include "src/commands/train_printer.h"
#include "src/interrupt.h"

namespace mnisttrain {
namespace {

// Ends a run whose backend has failed, with what the check finds on that product.
[[noreturn]] void explain_failure(const KernelError& error, const Settings& settings,
                                  const Invocation& invocation) {
  const Shape& shape = error.product;
  const std::string failure = fmt::format("{} failed{}: {}", settings.gemm,
                                          shape.m > 0 ? " on " + shape.name() : "", error.what());
  if (shape.m == 0 || !invocation.registry.find(settings.gemm).layered())
    fail(Status::kFailed, "{}", failure);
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

  Checkpoint* const trained = invocation.trained;
  const auto run = [&](const Listener& inner) {
    run_training(given, invocation.registry, inner, trained, invocation.places);
  };
  const auto serve = [&](const Json& /*request*/, const Listener& inner) {
    run(inner);
    return Json(trained != nullptr ? checkpoint_bytes(*trained) : "");
  };
  Worker worker(serve, listener);
  try {
    if (runs_foreign_code(settings) || settings.timeout) {
      const std::string bytes =
          worker.ask({}, settings.timeout.value_or(0), given.contains("save"));
      if (trained != nullptr) *trained = load_checkpoint("the trained model", bytes);
    } else {
      run(listener);
    }
  } catch (const KernelError& error) {
    worker.show_output(settings.gemm);
    if (settings.gemm == "auto") throw;
    explain_failure(error, settings, invocation);
  } catch (const Error&) {
    worker.show_output(settings.gemm);
    throw;
  }
  worker.show_output(settings.gemm);
  return Status::kDone;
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
