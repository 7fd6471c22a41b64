#include <csignal>

#include "data/synthetic.h"
#include "support/text.h"
#include "tests/helpers/program.h"

namespace mnisttrain {
namespace {

class TrainCommand : public testing::Test {
 protected:
  std::vector<std::string> with_data(std::vector<std::string> arguments) const {
    arguments.insert(arguments.end(), {"--data", data});
    return arguments;
  }

  TempFolder folder;
  std::string data = folder.write_dataset("=digits, \"ours\"", synthetic_digits(2000, 200));
};

TEST_F(TrainCommand, PrintsATableWithoutEscapeCodesIntoAPipe) {
  const Outcome outcome = run(with_data({"--epochs", "2"}));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("784-256-10"), HasSubstr("GFLOP/s"), HasSubstr("test accuracy")));
  // A machine with an NVIDIA driver also says why its GPU was not chosen.
  EXPECT_THAT(outcome.err,
              testing::MatchesRegex("--gemm auto chose sparse(, and not the GPU .*)?\\. "
                                    "For this model, --gemm fused is usually faster\n"));
  EXPECT_THAT(outcome.out, Not(HasSubstr("\x1b")));
}

TEST_F(TrainCommand, JsonHasTheContractsFieldsAndTheModelLearns) {
  const Outcome outcome =
      run(with_data({"--json", "--log", folder / "run.jsonl", "--batch-size", "32"}));
  const Json start = outcome.events("start").at(0);
  EXPECT_EQ(start["schema"], 1);
  EXPECT_EQ(start["gemm"], "sparse");
  EXPECT_EQ(start["train_examples"], 2000);
  EXPECT_EQ(start["test_examples"], 200);
  EXPECT_EQ(start["batch_size"], 32);
  const Json epoch = outcome.events("epoch").at(4);
  EXPECT_EQ(epoch["epoch"], 5);
  for (const char* field :
       {"train_seconds", "gemm_seconds", "eval_seconds", "train_loss", "test_loss"})
    EXPECT_GT(epoch.at(field), 0) << field;
  const Json summary = outcome.events("summary").at(0);
  for (const char* field : {"median_epoch_seconds", "gemm_share", "setup_seconds", "total_seconds"})
    EXPECT_GT(summary.at(field), 0) << field;
  EXPECT_EQ(summary["test_accuracy"], epoch["test_accuracy"]);
  EXPECT_GT(summary["test_accuracy"], 0.85);
  EXPECT_EQ(contents(folder / "run.jsonl"), outcome.out);
}

TEST_F(TrainCommand, TheProfileAccountsForTheEpochByLayerAndOperation) {
  const Outcome outcome = run(with_data({"--json", "--profile", "--epochs", "1"}));
  std::vector<std::string> products;
  double gemm_seconds = 0;
  for (const Json& part : outcome.events("profile")) {
    if (part["shape"].is_null()) continue;
    products.push_back(join({plain_text(part["layer"]), part["operation"], part["shape"]}, " "));
    gemm_seconds += part["seconds"].get<double>();
  }
  EXPECT_THAT(products,
              ElementsAre("1 forward 128x256x784:NN", "2 forward 128x10x256:NN",
                          "2 input gradient 128x256x10:NT", "2 weight gradient 256x10x128:TN",
                          "1 weight gradient 784x256x128:TN"));
  EXPECT_NEAR(gemm_seconds, outcome.events("epoch").at(0)["gemm_seconds"], 1e-8);
}

TEST_F(TrainCommand, ACsvLogGrowsAndKeepsTextAsText) {
  for (int i = 0; i < 2; ++i)
    run(with_data({"--model", "linear", "--epochs", "2", "--log", folder / "runs.csv"}));
  const std::vector<std::string> lines = split(trim(contents(folder / "runs.csv")), '\n');
  ASSERT_EQ(lines.size(), 5);
  EXPECT_THAT(lines[0], testing::StartsWith("gemm,dataset,"));
  EXPECT_THAT(lines[4], testing::StartsWith(R"(sparse,"'=digits, ""ours""",)"));

  EXPECT_EQ(run(with_data({"--log", folder.write("mine.csv", "a,b\n")})).status, 2);
  EXPECT_EQ(contents(folder / "mine.csv"), "a,b\n");
}

TEST_F(TrainCommand, Tf32IsPermittedAndTheLogSaysWhatRan) {
  const auto log_after = [&](const std::string& path) {
    EXPECT_EQ(
        run(with_data({"--gemm", "blocked", "--precision", "tf32", "--epochs", "1", "--log", path}))
            .status,
        0);
    return split(trim(contents(path)), '\n');
  };
  const std::vector<std::string> lines = log_after(folder / "new.csv");
  EXPECT_THAT(lines, ElementsAre(HasSubstr(",precision,"), HasSubstr(",fp32,")));

  // One begun without the later columns.
  const std::string header = lines[0].substr(0, lines[0].find(",precision"));
  EXPECT_EQ(split(log_after(folder.write("old.csv", header + '\n')).at(1)).size(),
            split(lines[1]).size() - 3);
}

TEST_F(TrainCommand, StopsAtTheTargetOfTheValidationSplit) {
  const Outcome outcome = run(
      with_data({"--validation", "300", "--target-accuracy", "0.9", "--epochs", "50", "--json"}));
  EXPECT_EQ(outcome.events("start").at(0)["train_examples"], 1700);
  const std::vector<Json> epochs = outcome.events("epoch");
  double seconds = 0;
  for (const Json& epoch : epochs) {
    EXPECT_EQ(epoch["validation_accuracy"] >= 0.9, &epoch == &epochs.back());
    seconds += epoch["train_seconds"].get<double>();
  }
  EXPECT_NEAR(outcome.events("summary").at(0)["seconds_to_target"], seconds, 1e-9);

  EXPECT_THAT(
      run(with_data({"--target-accuracy", "1", "--epochs", "1", "--save", folder / "m"})).out,
      HasSubstr("did not reach 100% test accuracy"));
  const auto resume_to = [&](const std::string& target) {
    return run({"--resume", folder / "m", "--epochs", "50", "--target-accuracy", target, "--json"});
  };
  const Outcome met = resume_to("0.1");
  EXPECT_THAT(met.err, HasSubstr("reached its target already"));
  EXPECT_EQ(met.out, "");
  const Json resumed = resume_to("0.9").events("summary").at(0);
  EXPECT_GE(resumed["epochs_to_target"], 2);
  EXPECT_TRUE(resumed["seconds_to_target"].is_null()) << "the first epoch's time is not known";
  EXPECT_THAT(run(with_data({"--target-accuracy", "99"})).err, HasSubstr("as in 0.98"));
  EXPECT_THAT(run(with_data({"--validation", "2000"})).err, HasSubstr("would leave none"));
}

TEST_F(TrainCommand, EachRecipeRunsAndProfilesItsAugmentation) {
  for (const char* recipe : {"quick99", "fast99", "simard", "deep", "record"}) {
    const Outcome outcome = run(
        with_data({"--config", recipe, "--epochs", "1", "--limit", "20", "--profile", "--json"}));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(outcome.events("profile").at(0)["operation"], "augment");
  }
}

TEST_F(TrainCommand, ASweepComparesTheTimeToATarget) {
  const Outcome outcome =
      run(with_data({"sweep", "--gemm", "blocked,sparse", "--target-accuracy", "0.5,1", "--epochs",
                     "3", "--repeats", "1", "--out", folder / "out"}));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(contents(folder / "out/report.md"),
              AllOf(HasSubstr("to target"), HasSubstr("shortest"), HasSubstr("not reached")));
}

TEST_F(TrainCommand, DataDrawsAugmentedImages) {
  EXPECT_EQ(run({"data", data, "--png", folder / "plain.png"}).status, 0);
  for (const char* seed : {"1", "2"})
    EXPECT_EQ(run({"data", data, "--augment", "affine", "--seed", seed, "--png",
                   folder / (std::string(seed) + ".png")})
                  .status,
              0);
  EXPECT_NE(contents(folder / "1.png"), contents(folder / "2.png"));
  EXPECT_EQ(run({"data", data, "--augment", "affine"}).status, 2);
}

TEST_F(TrainCommand, FlagsOverrideTheConfig) {
  const std::string config =
      folder.write("run.toml", "epochs = 9\nhidden = [16, 8]\njson = true\n");
  const Outcome outcome = run(with_data({"--epochs", "1", "--config", config}));
  EXPECT_EQ(outcome.events("start").at(0)["layers"], Json({784, 16, 8, 10}));
  EXPECT_EQ(outcome.events("epoch").size(), 1);
  EXPECT_EQ(run(with_data({"--config", config, "--model", "linear"})).status, 0);
  EXPECT_EQ(run(with_data({"--config", folder.write("bad.toml", "beta2 = 0.9")})).status, 2);
  EXPECT_THAT(run({"--config", "tiles"}).err, HasSubstr("mnisttrain sweep tiles"));
}

TEST_F(TrainCommand, DumpsEachLayerAtTheStartAndAfterEachEpoch) {
  run(with_data({"--epochs", "1", "--hidden", "12", "--dump-weights", folder / "a/b"}));
  EXPECT_THAT(contents(folder / "a/b/layer2-epoch001.png"), testing::StartsWith("\x89PNG"));
  EXPECT_NE(contents(folder / "a/b/layer1-epoch000.png"),
            contents(folder / "a/b/layer1-epoch001.png"));
}

TEST_F(TrainCommand, AShorterRerunLeavesNoLaterPicturesAndADeadNetworkSaysSo) {
  run(with_data({"--epochs", "3", "--hidden", "12,12", "--dump-weights", folder / "w"}));
  const Outcome outcome = run(
      with_data({"--epochs", "2", "--hidden", "12", "--lr", "30", "--dump-weights", folder / "w"}));
  EXPECT_FALSE(std::filesystem::exists(folder / "w/layer1-epoch003.png"));
  EXPECT_FALSE(std::filesystem::exists(folder / "w/layer3-epoch001.png"));
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("at chance"), testing::EndsWith("12 of 12 in layer 1.\n")));
}

TEST_F(TrainCommand, AFirstRunWorksWithNoDataAtAll) {
  const Outcome outcome = run({"--epochs", "1", "--limit", "100", "--json"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("MNIST is not on this machine"));
  EXPECT_THAT(outcome.events("start").at(0)["dataset"], testing::AnyOf("fashion", "synthetic"));
}

TEST_F(TrainCommand, CtrlCLeavesAWholeLog) {
  Program program(with_data({"--gemm", "naive", "--hidden", "8", "--epochs", "1000000", "--json",
                             "--log", folder / "run.jsonl"}));
  program.await_output("\"epoch\":2");
  program.send(SIGINT);
  EXPECT_EQ(program.finish().status, 130);
  EXPECT_EQ(json_lines(contents(folder / "run.jsonl")).back()["event"], "epoch");
}

TEST_F(TrainCommand, CtrlCEndsEvenAStepThatWouldTakeMinutes) {
  Program program(with_data({"--gemm", "naive", "--hidden", "4096,4096", "--batch-size", "2000",
                             "--json", "--no-check"}));
  program.await_output("start");
  program.send(SIGINT);
  const Outcome outcome = program.finish();
  EXPECT_EQ(outcome.status, 130);
  EXPECT_TRUE(outcome.events("epoch").empty());
}

}  // namespace
}  // namespace mnisttrain
