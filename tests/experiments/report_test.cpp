#include "experiments/report/report.h"

#include "experiments/rows.h"
#include "support/text.h"
#include "tests/helpers/fixtures.h"

namespace mnisttrain {
namespace {

Json row_of(const std::string& event, const std::string& gemm) {
  const bool gpu = gemm.starts_with("cu");
  return {{"event", event},
          {"schema", 1},
          {"machine", {{"cpu", "Chip"}, {"cores", "4"}}},
          {"gemm", gemm},
          {"estimate", false},
          {"backend", {{"kind", gpu ? "cuda" : "cpu"}, {"device", gpu ? "Card" : "Chip"}}}};
}

// Three epochs within ±3% of `seconds`.
Json run_row(const std::string& gemm, double seconds, const Json& changes = Json::object(),
             double share = 0.75, double accuracy = 0.97) {
  Json row = row_of("run", gemm);
  row.update({{"dataset", "mnist"},
              {"train_examples", 1000},
              {"test_examples", 10000},
              {"layers", {784, 256, 10}},
              {"batch_size", 128},
              {"schedule", "constant"},
              {"warmup", 0},
              {"seed", 1}});
  for (const double factor : {0.97, 1.0, 1.03}) {
    row["history"].push_back({{"examples", 1000},
                              {"train_seconds", seconds * factor},
                              {"gemm_share", share},
                              {"test_accuracy", accuracy}});
  }
  row.update(changes);
  return row;
}

Json estimated_row(const std::string& gemm, double seconds) {
  const Json part{{"examples", 100},
                  {"train_seconds", seconds / 10},
                  {"gemm_share", 0.5},
                  {"test_accuracy", nullptr}};
  return run_row(gemm, seconds, {{"estimate", true}, {"history", Json::array({part})}});
}

Json product_row(const std::string& gemm, int m, double seconds) {
  Json row = row_of("gemm", gemm);
  row.update({{"op", "NN"},
              {"m", m},
              {"n", 10},
              {"k", 784},
              {"seconds", seconds},
              {"low_seconds", seconds},
              {"high_seconds", seconds},
              {"samples", 9}});
  if (gemm.starts_with("cu"))
    row.update(
        {{"resident_seconds", seconds + 2e-5}, {"round_trip_seconds", seconds + 2e-5 + m * 1e-6}});
  return row;
}

std::string markdown(const std::vector<Json>& rows) { return make_report(rows).markdown(); }

TEST(Report, ComputesTheSpeedUpAndWhatAFreeGemmCouldGain) {
  EXPECT_THAT(
      markdown({run_row("naive", 30), run_row("blocked", 0.5)}),
      AllOf(HasSubstr("blocked is the fastest, at 500 ms an epoch: 60.0× as fast as naive."),
            HasSubstr("GEMMs take 75%"), HasSubstr("at most 4.00×")));
}

TEST(Report, DifferencesWithinNoiseAreTies) {
  EXPECT_THAT(markdown({run_row("blocked", 1), run_row("eigen", 1.04), run_row("blas", 1.1)}),
              HasSubstr("blocked and eigen tie for fastest"));
}

TEST(Report, SaysWhetherAccuraciesAgree) {
  const auto with_accuracy = [](double accuracy) {
    return markdown({run_row("naive", 2), run_row("dot", 1, Json::object(), 0.75, accuracy)});
  };
  EXPECT_THAT(with_accuracy(0.972), HasSubstr("Accuracies agree"));
  EXPECT_THAT(with_accuracy(0.95), HasSubstr("Accuracies do not agree"));
}

TEST(Report, AnEstimateIsMarkedEverywhereHasNoAccuracyAndYieldsToAWholeEpoch) {
  const std::vector<Json> rows{estimated_row("naive", 30), run_row("blocked", 0.5)};
  EXPECT_THAT(make_report(rows).text(),
              AllOf(testing::ContainsRegex("naive +~30.0 s +~60.0× +~50% +~[0-9.]+\n"),
                    HasSubstr("~60.0× as fast")));
  EXPECT_THAT(make_report(rows).figure_files().at(0).second, HasSubstr(">~30.0 s<"));
  EXPECT_THAT(make_report({estimated_row("naive", 30), run_row("naive", 20)}).text(),
              AllOf(HasSubstr(" 20.0 s"), Not(HasSubstr("~"))));
}

TEST(Report, MachinesAreKeptApart) {
  const std::string text =
      markdown({run_row("blocked", 1), run_row("cublas", 0.01),
                run_row("blocked", 9, {{"machine", {{"cpu", "Other"}, {"cores", "1"}}}})});
  EXPECT_THAT(text, AllOf(HasSubstr("## Card with Chip, 4 cores"), HasSubstr("## Other, 1 core\n"),
                          HasSubstr("100× as fast as blocked"), HasSubstr("9.00 s")));
}

TEST(Report, FollowsBatchSizeWidthAndTile) {
  const std::string text = markdown(
      {run_row("blocked", 4, {{"batch_size", 2}}, 0.3), run_row("blocked", 1),
       run_row("blocked", 8, {{"layers", {784, 2048, 10}}}), run_row("simple", 6, {{"tile", 4}}),
       run_row("simple", 2, {{"tile", 32}}), run_row("simple", 3, {{"tile", 256}})});
  EXPECT_THAT(text, AllOf(HasSubstr("under half at 2 and dominate from 128 on"),
                          HasSubstr("Speed against width"),
                          HasSubstr("simple is fastest at tile 32; tile 4 takes 3.00× as long; "
                                    "tile 256 takes 1.50× as long.")));
}

TEST(Report, FindsTheCrossoverWithAndWithoutTheUpload) {
  std::vector<Json> rows;
  for (const int m : {5, 500, 50000})
    rows.insert(rows.end(),
                {product_row("blocked", m, m * 2e-7), product_row("cublas", m, 3e-6 + m * 1e-9)});
  EXPECT_THAT(markdown(rows),
              AllOf(HasSubstr("wins from 500 rows on, and not at 5."),
                    HasSubstr("Counting the upload, the GPU is not ahead even at 50,000 rows.")));
}

TEST(Report, DrawsARooflineFromTheCeilings) {
  Json ceilings = row_of("ceilings", "");
  ceilings.update({{"gflops", 100}, {"gigabytes_per_second", 20}});
  EXPECT_THAT(markdown({ceilings, product_row("blocked", 1000, 2 * 1000 * 7840 / 50e9)}),
              AllOf(HasSubstr("below 5.00 flops a byte"), HasSubstr("blocked, at 50% of it")));
}

TEST(Report, NeverReplacesOtherResultsOrForeignFiles) {
  const TempFolder folder;
  const auto write = [&](const std::vector<Json>& rows) {
    write_report(rows, make_report(rows), folder.path());
  };
  folder.write("report.md", "mine");
  EXPECT_THAT(error_of([&] { write({run_row("naive", 1)}); }), HasSubstr("not from a report"));
  std::filesystem::remove(folder / "report.md");
  folder.write("results.jsonl", R"({"event":"epoch"})");
  EXPECT_THAT(error_of([&] { check_report_folder(folder.path()); }),
              HasSubstr("not from a report"));
  std::filesystem::remove(folder / "results.jsonl");
  write({run_row("naive", 1)});
  EXPECT_THAT(error_of([&] { write({run_row("dot", 1)}); }), HasSubstr("would be lost"));
}

TEST(Rows, ATornLineIsSkippedButANewerSchemaOrADamagedRowIsRefused) {
  const TempFolder folder;
  const std::string line = json_line(run_row("naive", 1));
  folder.write("runs.jsonl", line + "\r\n" + line + "\n" + line.substr(0, 50));
  std::string notices;
  EXPECT_EQ(
      read_rows({folder.path()}, {.notice = [&](const std::string& text) { notices += text; }})
          .size(),
      1);
  EXPECT_THAT(notices, HasSubstr("line 3"));
  folder.write("new.jsonl", json_line(run_row("naive", 1, {{"schema", 2}})));
  EXPECT_THAT(error_of([&] { read_rows({folder.path()}, {}); }), HasSubstr("schema 2"));
  EXPECT_THAT(error_of([] { make_report({run_row("naive", -1)}); }), HasSubstr("damaged"));
  Json product = product_row("cublas", 5, 1e-6);
  product["resident_seconds"] = 0;
  EXPECT_THAT(error_of([&] { make_report({product}); }), HasSubstr("damaged"));
}

}  // namespace
}  // namespace mnisttrain
