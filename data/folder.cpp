#include "data/folder.h"

#include <algorithm>
#include <map>
#include <set>

#include "data/formats/zip.h"
#include "support/error.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

constexpr int kMaxDepth = 3;
constexpr std::size_t kMaxListed = 20000;  // entries of a folder

enum class Part { kImages, kLabels, kTable };

struct Role {
  std::string set;  // what else the name says, such as "emnistletters" or "part2"
  bool test;
  Part part;
};

std::string file_name(const std::string& path) { return lowercase(Path(path).filename().string()); }

// Without those that name a split, a part or a format.
std::string other_words(std::string name) {
  const std::vector<std::string> usual = split(
      "train,training,test,testing,t10k,x,y,image,images,img,imgs,label,labels,idx,idx1,idx2,idx3,"
      "ubyte,int,csv,tsv,txt,npy,npz");
  std::ranges::replace_if(
      name, [](char c) { return c == '-' || c == '_' || c == '.'; }, ' ');
  std::vector<std::string> words = split(name, ' ');
  std::erase_if(words,
                [&](const std::string& word) { return std::ranges::count(usual, word) > 0; });
  return join(words, "");
}

// As in train-images-idx3-ubyte.gz, emnist-letters-test-labels-idx1-ubyte, mnist_train.csv.zip and
// x_test.npy.
std::optional<Role> role_of(const std::string& path) {
  std::string name = file_name(path);
  for (const std::string_view packing : {".gz", ".zip"}) {
    if (name.ends_with(packing)) name.resize(name.size() - packing.size());
  }
  const auto has = [&](const char* text) { return name.find(text) != std::string::npos; };
  const auto ends = [&](auto... endings) { return (name.ends_with(endings) || ...); };
  const std::size_t train = name.rfind("train");
  const std::size_t at =
      train != std::string::npos ? train : std::min(name.rfind("t10k"), name.rfind("test"));
  if (at == std::string::npos || name.starts_with('.')) return std::nullopt;
  const bool test = at != train;
  const bool labels = has("label") || name.starts_with("y_");
  if (ends(".csv", ".tsv", ".txt"))
    return labels ? std::nullopt : std::optional(Role{other_words(name), test, Part::kTable});
  if (!ends("ubyte", "-int", ".idx", ".npy", ".npz", "images", "labels")) return std::nullopt;
  if (!labels && !has("image") && !has("img") && !name.starts_with("x_")) return std::nullopt;
  return Role{other_words(name), test, labels ? Part::kLabels : Part::kImages};
}

bool is_zip(const Path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored))
    return false;  // a pipe can be read only once
  const std::string start = read_start(path, 4);
  return start == "PK\x03\x04" || start == "PK\x05\x06";
}

// A zip of one file stands for that file.
Entry file_entry(const Path& path) {
  return {path.string(), [path] {
            if (!is_zip(path)) return Input(path);
            const std::vector<Entry> members = zip_entries(path);
            if (members.size() != 1)
              refuse("{} should hold one file, and holds {}", path.string(), members.size());
            return members[0].open();
          }};
}

std::set<Path> children(const Path& folder) {
  std::set<Path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end;
       !error && entry != end && paths.size() < kMaxListed; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with('.') && name != "__MACOSX") paths.insert(entry->path());
  }
  return paths;
}

std::vector<Entry> files_in(const Path& folder) {
  std::vector<Entry> entries;
  std::error_code ignored;
  for (const Path& path : children(folder)) {
    if (std::filesystem::is_regular_file(path, ignored)) {
      entries.push_back(file_entry(path));
    } else if (role_of(path)) {  // Kaggle puts each file in a folder of the same name
      for (const Path& inner : children(path)) {
        if (std::filesystem::is_regular_file(inner, ignored)) entries.push_back(file_entry(inner));
      }
    }
  }
  return entries;
}

// By the name of the set, and whether it is tables. Of copies, such as a file and its .gz, the
// first counts.
using Sets = std::map<std::pair<std::string, bool>, DatasetFiles>;

Sets group(const std::vector<Entry>& entries) {
  Sets sets;
  for (const Entry& entry : entries) {
    const std::optional<Role> role = role_of(entry.name);
    if (!role) continue;
    DatasetFiles& set = sets[{role->set, role->part == Part::kTable}];
    SplitFiles& split = role->test ? set.test : set.train;
    std::optional<Entry>& slot = role->part == Part::kLabels ? split.labels : split.main;
    if (!slot) slot = entry;
  }
  return sets;
}

bool has_four_arrays(const DatasetFiles& set) {
  return set.train.main && set.train.labels && set.test.main && set.test.labels;
}

const std::string& any_name(const DatasetFiles& set) {
  return (set.train.main     ? set.train.main
          : set.test.main    ? set.test.main
          : set.train.labels ? set.train.labels
                             : set.test.labels)
      ->name;
}

void require_partners(const DatasetFiles& set) {
  for (const SplitFiles* split : {&set.train, &set.test}) {
    const std::optional<Entry>& one = split->main ? split->main : split->labels;
    if (!one || (split->main && split->labels) || role_of(one->name)->part == Part::kTable)
      continue;
    refuse("{} has no {}-{} file beside it", one->name, split == &set.train ? "train" : "t10k",
           split->main ? "labels" : "images");
  }
}

std::vector<DatasetFiles> sets_among(const std::vector<Entry>& entries) {
  std::vector<DatasetFiles> sets;
  for (const auto& [key, set] : group(entries)) sets.push_back(set);
  // The originals beat tables that were made from them.
  if (std::ranges::any_of(sets, has_four_arrays)) std::erase_if(sets, std::not_fn(has_four_arrays));
  return sets;
}

std::vector<DatasetFiles> sets_under(const Path& path, int depth) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) {
    const std::string name = file_name(path);
    return (name.ends_with(".zip") || name.ends_with(".npz")) && is_zip(path)
               ? sets_among(zip_entries(path))
               : std::vector<DatasetFiles>();
  }
  std::vector<DatasetFiles> sets = sets_among(files_in(path));
  if (!sets.empty() || depth == kMaxDepth) return sets;
  for (const Path& child : children(path)) {
    for (const DatasetFiles& set : sets_under(child, depth + 1)) sets.push_back(set);
  }
  return sets;
}

DatasetFiles the_only(const std::vector<DatasetFiles>& sets, const Path& path) {
  if (sets.empty()) {
    refuse(
        "{} holds no data set\nExpected files named like train-images-idx3-ubyte, train.csv or "
        "x_train.npy; or name the file itself",
        path.string());
  }
  if (sets.size() > 1) {
    refuse(
        "{} holds {} data sets, such as {} and {}\nName the folder of one, or its files with "
        "--data and --test-data",
        path.string(), sets.size(), any_name(sets[0]), any_name(sets[1]));
  }
  require_partners(sets[0]);
  return sets[0];
}

DatasetFiles with_labels_beside(const Path& path) {
  DatasetFiles files{{file_entry(path)}};
  const std::optional<Role> role = role_of(path);
  if (!role || role->part != Part::kImages) return files;
  const DatasetFiles beside =
      group(files_in(path.has_parent_path() ? path.parent_path() : "."))[{role->set, false}];
  files.train.labels = (role->test ? beside.test : beside.train).labels;
  return files;
}

}  // namespace

DatasetFiles find_files(const Path& path) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) return the_only(sets_under(path, 0), path);
  if (error) refuse("cannot open {}: {}", path.string(), error.message());
  if (is_zip(path)) {
    const std::vector<Entry> members = zip_entries(path);
    // Two arrays that name no split, as np.savez(file, images=x, labels=y) writes.
    if (members.size() == 2 && members[0].name.ends_with(".npy") && sets_among(members).empty()) {
      const std::string first = file_name(members[0].name);
      const bool labels_first =
          first.starts_with("y.") || first.starts_with("label") || first.starts_with("target");
      return {{members[labels_first ? 1 : 0], members[labels_first ? 0 : 1]}};
    }
    if (members.size() != 1) return the_only(sets_among(members), path);
  }
  return with_labels_beside(path);
}

std::optional<DatasetFiles> find_mnist_files(const Path& folder) {
  const DatasetFiles set = group(files_in(folder))[{"", false}];
  return has_four_arrays(set) ? std::optional(set) : std::nullopt;
}

}  // namespace mnisttrain
