#include "data/load.h"

#include <numeric>

#include "data/synthetic.h"
#include "support/machine.h"
#include "support/sha256.h"
#include "tests/helpers/fixtures.h"
#include "tests/helpers/loopback_server.h"

namespace mnisttrain {
namespace {

// The published sets, in a world of temporary folders with no mirror.
class LoadTest : public testing::Test {
 protected:
  LoadTest() {
    for (PublishedSet& set : places.sets) {
      set.mirrors.clear();
      set.system_folder = folder / ("system/" + set.name);
    }
  }

  // A data set that passes for published set number `which`, told apart by its size.
  Dataset lookalike(int which, int examples) const {
    Dataset data = noise_dataset(examples, 10, 4, 4, 10);
    std::ranges::copy(places.sets[which].first_test_labels, data.test.labels.begin());
    return data;
  }

  Dataset load(const DataRequest& request) {
    return load_dataset(request, {.notice = [&](const std::string& text) { notices += text; }},
                        places);
  }

  TempFolder folder;
  DataPlaces places{published_sets(), {folder / "variable", folder / "data"}, folder / "cache"};
  std::string notices;
};

TEST_F(LoadTest, LooksInOrder) {
  int examples = 20;
  for (const char* place :
       {"system/fashion", "cache/fashion", "data/FashionMNIST/raw", "variable"}) {
    folder.write_dataset(place, lookalike(1, ++examples));
    EXPECT_EQ(load({.name = "fashion"}).train.size(), examples) << place;
  }
  EXPECT_EQ(notices, "");
}

TEST_F(LoadTest, WarnsOfOneClassAndOfTwoSpellingsOfAName) {
  const auto notices_for = [&](const char* first, const char* second) {
    notices.clear();
    const std::string csv =
        fmt::format("label,a,b,c,d\n{},0,9,0,255\n{},255,0,9,0\n", first, second);
    load({.path = folder.write("a.csv", csv), .test_path = folder / "a.csv"});
    return notices;
  };
  EXPECT_THAT(notices_for("3", "3"), HasSubstr("the same label, '3'"));
  EXPECT_THAT(notices_for("T-shirt", "tshirt"), HasSubstr("'T-shirt' and 'tshirt' count as two"));
  EXPECT_EQ(notices_for("a", "A"), "");
}

TEST_F(LoadTest, ReadsBothSpellingsPackedOrNot) {
  const Dataset data = lookalike(0, 20);
  folder.write("x/train-images.idx3-ubyte", idx_images(data.train));
  folder.write("x/train-labels.idx1-ubyte.gz", gzip(idx_labels(data.train)));
  folder.write("x/t10k-images-idx3-ubyte.gz", gzip(idx_images(data.test)));
  EXPECT_THAT(error_of([&] { load({.path = folder / "x"}); }), HasSubstr("t10k-labels"));
  folder.write("x/t10k-labels-idx1-ubyte", idx_labels(data.test));
  const Dataset got = load({.path = folder / "x", .limit = 15});
  EXPECT_EQ(got.train.size(), 15);
  EXPECT_EQ(got.test.pixels, data.test.pixels);
}

TEST_F(LoadTest, FindsNestedFoldersAnyCaseAndArchives) {
  const Dataset data = lookalike(0, 20);
  const std::vector<std::pair<std::string, std::string>> files{
      {"TRAIN-IMAGES-IDX3-UBYTE", gzip(idx_images(data.train))},
      {"Train-Labels.idx1-ubyte.GZ", idx_labels(data.train)},
      {"t10k-images-idx3-ubyte", idx_images(data.test)},
      {"t10k-labels-idx1-ubyte", idx_labels(data.test)}};
  for (const auto& [name, bytes] : files) {
    folder.write(Path("kaggle") / name / name, bytes);
    folder.write("torch/data/MNIST/raw/" + name, bytes);
    folder.write("torch/data/MNIST/raw/._" + name, "what macOS adds");
  }
  folder.write("downloads/archive.zip", zip(files));
  for (const char* path : {"kaggle", "torch", "downloads", "downloads/archive.zip"}) {
    const Dataset got = load({.path = folder / path});
    EXPECT_EQ(got.train.pixels, data.train.pixels) << path;
    EXPECT_EQ(got.test.labels, data.test.labels) << path;
  }
  folder.write_dataset("torch/data/KMNIST/raw", lookalike(2, 5));
  EXPECT_THAT(error_of([&] { load({.path = folder / "torch"}); }), HasSubstr("2 data sets"));
  for (const char* name : {"parts/train_1.csv", "parts/train_2.csv"})
    folder.write(name, "1,0,0,0,0\n2,0,0,0,0\n");
  EXPECT_THAT(error_of([&] { load({.path = folder / "parts"}); }), HasSubstr("train_2.csv"));
}

TEST_F(LoadTest, WithoutLabelledTestDataATenthIsHeldOut) {
  std::string csv = "label,a,b,c,d\n";
  for (int i = 0; i < 100; ++i)
    csv += std::to_string(i / 25) + ",9,9,9," + std::to_string(i) + "\n";
  folder.write("kaggle/train.csv", csv);
  const std::string unlabelled = folder.write("kaggle/test.csv", "a,b,c,d\n9,9,9,9\n");
  const Dataset got = load({.path = folder / "kaggle"});
  std::set<int> seen;
  for (const Split* split : {&got.train, &got.test}) {
    for (int i = 0; i < split->size(); ++i) {
      EXPECT_EQ(split->labels[i], split->image(i)[3] / 25);
      seen.insert(split->image(i)[3]);
    }
  }
  EXPECT_EQ(seen.size(), 100);
  EXPECT_EQ(load({.path = folder / "kaggle", .read = {"label"}}).test.pixels, got.test.pixels);
  EXPECT_EQ(got.test.size(), 10);
  EXPECT_GT(got.test.classes(), got.test.labels[0] + 1) << "from all over the file";
  EXPECT_THAT(notices, AllOf(HasSubstr("holding out 10 of the 100"), Not(HasSubstr("sorted"))));
  EXPECT_EQ(load({.path = folder / "kaggle/train.csv", .limit = 30}).test.pixels, got.test.pixels);
  EXPECT_THAT(notices, HasSubstr("sorted by class"));
  EXPECT_EQ(load({.path = folder / "kaggle/train.csv", .test_path = folder / "kaggle/train.csv"})
                .test.size(),
            100);
  EXPECT_THAT(error_of([&] { load({.path = unlabelled}); }), HasSubstr("has no labels"));
}

TEST_F(LoadTest, OtherDataIsNamedAfterItsFolder) {
  const Dataset got =
      load({.path = folder.write_dataset("letters", noise_dataset(300, 5, 3, 2, 26))});
  EXPECT_EQ(got.name, "letters");
  EXPECT_EQ(got.classes, 26);
}

TEST_F(LoadTest, ANamedSetIsNeverReplaced) {
  const std::string mnist = folder.write_dataset("data", lookalike(0, 20));
  EXPECT_THAT(error_of([&] { load({.name = "fashion", .offline = true}); }),
              HasSubstr("Fashion-MNIST is not on this machine"));
  EXPECT_THAT(error_of([&] { load({.name = "kmnist", .path = mnist}); }),
              HasSubstr("holds mnist, not kmnist"));
  folder.write_dataset("variable", noise_dataset(5, 10, 2, 2, 3));
  EXPECT_EQ(load({.name = "mnist"}).source, mnist);
  EXPECT_EQ(load({}).name, "variable");
}

TEST_F(LoadTest, AFirstRunFallsBackWithANotice) {
  EXPECT_EQ(load({.limit = 10}).name, "synthetic");
  EXPECT_THAT(notices, AllOf(HasSubstr("Using synthetic"), HasSubstr("--data")));
  folder.write_dataset("system/fashion", lookalike(1, 20));
  EXPECT_EQ(load({}).name, "fashion");
  EXPECT_THAT(notices, HasSubstr("Using the installed Fashion-MNIST"));
}

TEST_F(LoadTest, DownloadsIntoTheCacheOnceAndNeverWhenOffline) {
  const Path origin = folder.write_dataset("origin", lookalike(0, 33));
  const LoopbackServer server(
      [&](const std::string& path) { return http_reply(contents(origin / Path(path).stem())); });
  places.sets[0].mirrors = {server.url()};
  for (RemoteFile& file : places.sets[0].files) {
    const std::string bytes = contents(origin / Path(file.name).stem());
    file = {file.name, bytes.size(), sha256_hex(bytes)};
  }
  error_of([&] { load({.name = "mnist", .offline = true}); });
  EXPECT_EQ(server.requests(), 0);
  EXPECT_EQ(load({}).train.size(), 33);
  EXPECT_EQ(load({}).source, folder / "cache/mnist");
  EXPECT_EQ(server.requests(), 4);

  // A broken file is fetched again if it is ours, and left alone if it is torchvision's.
  folder.write_dataset("data/MNIST/raw", lookalike(0, 20));
  for (const std::string& broken : {std::string(), idx({33, 4, 4}, "cut")}) {
    const std::string theirs = folder.write("data/MNIST/raw/train-images-idx3-ubyte", broken);
    folder.write("cache/mnist/train-images-idx3-ubyte.gz", broken);
    EXPECT_EQ(load({.name = "mnist"}).train.size(), 33);
    EXPECT_EQ(contents(theirs), broken);
  }
  EXPECT_EQ(server.requests(), 6);
  EXPECT_THAT(notices, HasSubstr("Passing over " + folder / "data/MNIST/raw"));
}

TEST(Catalog, DescribesRealMnist) {
  const auto mnist = environment("MNISTTRAIN_TEST_MNIST");
  if (!mnist) GTEST_SKIP() << "MNISTTRAIN_TEST_MNIST is not set";
  const Dataset data = load_dataset({.path = *mnist}, {});
  EXPECT_EQ(data.name, "mnist");
  EXPECT_EQ(data.train.size(), 60000);
  EXPECT_EQ(std::accumulate(data.train.image(0).begin(), data.train.image(0).end(), 0), 27525);
  const std::vector<PublishedSet> sets = published_sets();
  for (const RemoteFile& file : sets[0].files) {
    const Path path = Path(*mnist) / file.name;
    if (!std::filesystem::exists(path)) continue;  // unpacked
    EXPECT_EQ(std::filesystem::file_size(path), file.bytes);
    EXPECT_EQ(sha256_hex(contents(path)), file.sha256);
  }
}

TEST(Synthetic, IsRepeatableAndAboutAsSparseAsMnist) {
  const Dataset data = synthetic_digits(300, 50);
  EXPECT_EQ(data.train.pixels, synthetic_digits(300, 1).train.pixels);
  EXPECT_EQ(data.train.classes(), 10);
  EXPECT_FALSE(std::ranges::equal(data.train.image(0), data.test.image(0)));
  EXPECT_NEAR(static_cast<double>(std::ranges::count(data.train.pixels, 0)) / (300 * 784), 0.81,
              0.05);
}

}  // namespace
}  // namespace mnisttrain
