#include "data/load.h"
#include "tests/helpers/fixtures.h"

namespace mnisttrain {
namespace {

class ClassFolders : public testing::Test {
 protected:
  static std::string picture(char corner) { return png(3, 2, corner + std::string("bcde\xff")); }
  Source load(const std::string& name) const {
    return load_source({.path = folder / name}, {}).splits;
  }

  TempFolder folder;
};

TEST_F(ClassFolders, AreReadLooseOrZippedAndStrayFilesAreIgnored) {
  const std::vector<std::pair<std::string, std::string>> files{
      {"pets/dog/1.png", picture('c')},      {"pets/cat/2.PNG", picture('a')},
      {"pets/cat/more/1.png", picture('b')}, {"pets/cat/Thumbs.db", "junk"},
      {"pets/cat/._2.png", "junk"},          {"pets/.ipynb_checkpoints/1.png", "junk"},
      {"pets/training.txt", "My pets"},      {"pets/preview.png", png(1, 1, "x")}};
  for (const auto& [name, bytes] : files) folder.write("unpacked/" + name, bytes);
  folder.write("pets.zip", zip(files));
  for (const char* name : {"unpacked", "unpacked/pets/", "pets.zip"}) {
    const Split got = load(name).train.value();
    EXPECT_THAT(got.class_names, ElementsAre("cat", "dog"));
    EXPECT_THAT(got.labels, ElementsAre(0, 0, 1));
    EXPECT_EQ(got.width, 3);
    EXPECT_THAT(got.image(2), ElementsAre('c', 'b', 'c', 'd', 'e', 255));
  }
}

TEST_F(ClassFolders, TrainAndTestShareTheirClasses) {
  for (const char* name : {"numbers/training/2", "numbers/training/10", "numbers/testing/10",
                           "names/train/ant", "names/train/bee", "names/test/bee"})
    folder.write(name + std::string("/1.png"), picture('a'));
  EXPECT_THAT(load("numbers").train.value().labels, ElementsAre(10, 2));
  EXPECT_THAT(load_dataset({.path = folder / "numbers"}, {}).test.labels, ElementsAre(10));
  EXPECT_THAT(load_dataset({.path = folder / "names"}, {}).test.labels, ElementsAre(1));
  folder.write("names/test/cow/1.png", picture('a'));
  EXPECT_THAT(error_of([&] { load_dataset({.path = folder / "names"}, {}); }),
              HasSubstr("the class 'cow'"));
}

TEST_F(ClassFolders, SplitsAreNeverTakenForClasses) {
  for (const char* name :
       {"a/train_images", "a/test_images", "b/Train", "b/Val", "c/train", "c/valve", "c/car",
        "c/bus", "d/train/ant", "d/train/bee", "d/test/unknown"})
    folder.write(name + std::string("/1.png"), picture('a'));
  for (const char* name : {"a", "b"})
    EXPECT_THAT(error_of([&] { load(name); }), HasSubstr("without labels"));
  EXPECT_EQ(load("c").train.value().class_names.size(), 4);
  EXPECT_FALSE(load("d").test);
}

TEST_F(ClassFolders, APictureThatDoesNotFitIsNamed) {
  folder.write("set/0/1.png", picture('a'));
  const std::map<std::string, std::string> causes{
      {"one size", png(2, 3, "abcdef")},
      {"damaged", picture('a').substr(0, 45)},
      {"neither PNG nor JPEG", "P5 3 2 255 abcdef"},
      {"65536", png(257, 256, std::string(257 * 256, 'x'))}};
  for (const auto& [cause, bytes] : causes) {
    const std::string path = folder.write("set/1/odd.png", bytes);
    EXPECT_THAT(error_of([&] { load("set"); }), AllOf(HasSubstr(path), HasSubstr(cause)));
  }
}

TEST_F(ClassFolders, ALinkBackUpIsNotFollowed) {
  for (const char* name : {"set/0/1.png", "set/1/1.png"}) folder.write(name, picture('a'));
  std::filesystem::create_directory_symlink(folder / "set", folder / "set/1/again");
  EXPECT_EQ(load("set").train.value().size(), 2);
}

}  // namespace
}  // namespace mnisttrain
