#include "data/load.h"

#include <optional>

#include "data/download.h"
#include "data/folder.h"
#include "data/idx.h"
#include "data/synthetic.h"
#include "support/error.h"
#include "support/machine.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

using namespace std::chrono_literals;

// How long a mirror may be silent: briefly when something else can take the data set's place.
constexpr auto kPatience = 15s;
constexpr auto kFirstRunPatience = 1900ms;

Dataset read_dataset(const Path& folder, const DatasetFiles& files) {
  Dataset data{.source = folder.string(),
               .train = read_idx(files.train.images, files.train.labels),
               .test = read_idx(files.test.images, files.test.labels)};
  if (data.train.height != data.test.height || data.train.width != data.test.width) {
    refuse("{} has images of {}×{} pixels, but {} has {}×{}", files.train.images.string(),
           data.train.height, data.train.width, files.test.images.string(), data.test.height,
           data.test.width);
  }
  data.classes = std::max(data.train.classes(), data.test.classes());
  return data;
}

// Looks where this program, torchvision and people put a set's files. Those of all the sets have
// the same names, so files that turn out to be another set's are passed over.
std::optional<Dataset> find_under(const Path& root, const PublishedSet& set,
                                  const DataPlaces& places) {
  for (const Path& folder : {root / set.name, root / set.torchvision_folder / "raw",
                             root / set.torchvision_folder, root}) {
    const DatasetFiles files = find_files(folder);
    if (!files.missing().empty()) continue;
    Dataset data = read_dataset(folder, files);
    const PublishedSet* found = recognise(data.test, places.sets);
    if (found != nullptr && found != &set) continue;
    data.name = set.name;
    return data;
  }
  return std::nullopt;
}

std::optional<Dataset> find_installed(const PublishedSet& set, const DataPlaces& places) {
  std::vector<Path> roots = places.roots;
  roots.insert(roots.end(), {places.cache, set.system_folder});
  for (const Path& root : roots) {
    if (root.empty()) continue;
    if (std::optional<Dataset> data = find_under(root, set, places)) return data;
  }
  return std::nullopt;
}

class Loader {
 public:
  Loader(const DataRequest& request, const Listener& listener, const DataPlaces& places)
      : request_(request), listener_(listener), places_(places) {}

  Dataset load() const {
    if (request_.name == "synthetic") return synthetic();
    if (!request_.path.empty()) return request_.name.empty() ? from_path() : named_from_path();
    return request_.name.empty() ? first_run() : named();
  }

 private:
  const PublishedSet& set_named(const std::string& name) const {
    const auto set = std::ranges::find(places_.sets, name, &PublishedSet::name);
    if (set == places_.sets.end()) refuse("unknown data set '{}'", name);
    return *set;
  }

  Dataset synthetic() const {
    return synthetic_digits(
        std::min(request_.limit.value_or(kSyntheticExamples), kSyntheticExamples));
  }

  Dataset from_path() const {
    const Path folder = request_.path;
    std::error_code error;
    if (!std::filesystem::is_directory(folder, error)) {
      refuse("--data {}: {}", request_.path,
             error ? error.message() : "give the folder that holds the four IDX files");
    }
    const DatasetFiles files = find_files(folder);
    if (!files.any() && request_.name.empty()) {
      if (std::optional<Dataset> data = find_under(folder, set_named("mnist"), places_))
        return std::move(*data);
    }
    if (!files.missing().empty())
      refuse("{} lacks {} (plain or .gz)", request_.path, files.missing());
    Dataset data = read_dataset(folder, files);
    const PublishedSet* set = recognise(data.test, places_.sets);
    data.name = set != nullptr ? set->name : std::filesystem::canonical(folder).filename().string();
    return data;
  }

  Dataset named_from_path() const {
    const PublishedSet& set = set_named(request_.name);
    if (std::optional<Dataset> data = find_under(request_.path, set, places_))
      return std::move(*data);
    refuse("{} holds {}, not {}", request_.path, from_path().name, set.name);
  }

  // Empty, with the reason in `failure`, if the set is neither here nor to be downloaded.
  std::optional<Dataset> find_or_fetch(const PublishedSet& set, std::chrono::milliseconds patience,
                                       std::string& failure) const {
    if (std::optional<Dataset> data = find_installed(set, places_)) return data;
    if (offline() || places_.cache.empty()) {
      failure = offline() ? "downloads are turned off" : "neither HOME nor XDG_CACHE_HOME is set";
      return std::nullopt;
    }
    const Path folder = places_.cache / set.name;
    listener_.notice(fmt::format("Downloading {} into {}", set.title, folder.string()));
    try {
      download(set.files, set.mirrors, folder, patience, listener_);
    } catch (const Error& error) {
      if (error.status() == Status::kInterrupted) throw;
      failure = error.what();
      return std::nullopt;
    }
    failure = fmt::format("{} holds another data set", folder.string());
    return find_under(places_.cache, set, places_);
  }

  Dataset named() const {
    const PublishedSet& set = set_named(request_.name);
    std::string failure;
    if (std::optional<Dataset> data = find_or_fetch(set, kPatience, failure))
      return std::move(*data);
    fail(offline() ? Status::kBadInput : Status::kFailed,
         "{} is not on this machine, and {}\nPut its four IDX files in a folder, and pass that "
         "with --data",
         set.title, failure);
  }

  Dataset first_run() const {
    std::string failure;
    std::optional<Dataset> data = find_or_fetch(set_named("mnist"), kFirstRunPatience, failure);
    if (data) return std::move(*data);
    data = find_installed(set_named("fashion"), places_);
    listener_.notice(
        fmt::format("MNIST is not on this machine, and {}.\nUsing {} instead. For MNIST, run with "
                    "--dataset mnist "
                    "while online, or pass a folder of its four IDX files with --data.",
                    failure, data ? "the installed Fashion-MNIST" : "synthetic digits"));
    return data ? std::move(*data) : synthetic();
  }

  bool offline() const { return request_.offline || places_.offline; }

  const DataRequest& request_;
  const Listener& listener_;
  const DataPlaces& places_;
};

}  // namespace

DataPlaces DataPlaces::from_environment() {
  DataPlaces places{published_sets()};
  if (const auto root = environment("MNISTTRAIN_DATA")) places.roots.emplace_back(*root);
  places.roots.emplace_back("data");
  if (const auto home = environment("HOME")) places.cache = Path(*home) / ".cache/mnisttrain";
  if (const auto cache = environment("XDG_CACHE_HOME")) places.cache = Path(*cache) / "mnisttrain";
  if (const auto mirrors = environment("MNISTTRAIN_MIRROR")) {
    for (PublishedSet& set : places.sets) set.mirrors = split(*mirrors);
  }
  places.offline = environment("MNISTTRAIN_OFFLINE").value_or("0") != "0";
  return places;
}

Dataset load_dataset(const DataRequest& request, const Listener& listener,
                     const DataPlaces& places) {
  Dataset data = Loader(request, listener, places).load();
  if (request.limit) data.train.keep_first(*request.limit);
  return data;
}

}  // namespace mnisttrain
