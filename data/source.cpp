#include "data/source.h"

#include "data/formats/arrays.h"
#include "data/formats/csv.h"
#include "support/error.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

void add_labels(Split& split, const Entry& images, const Entry& labels) {
  Input input = labels.open();
  Split other = read_array(input);
  if (split.pixels.empty())
    refuse("{} holds labels, not images; are two files swapped?", images.name);
  if (other.labels.empty())
    refuse("{} holds images, not labels; are two files swapped?", labels.name);
  if (split.size() != other.size())
    refuse("{} has {} images, but {} has {} labels", images.name, split.size(), labels.name,
           other.size());
  split.labels = std::move(other.labels);
}

std::optional<Split> read_split(const SplitFiles& files, const ReadOptions& options,
                                const Listener& listener) {
  if (!files.main) return std::nullopt;
  Input input = files.main->open();
  Split split = holds_array(input) || files.labels ? read_array(input)
                                                   : read_csv(input, options.label_column);
  if (files.labels) add_labels(split, *files.main, *files.labels);

  if (split.height == 1 && split.width > 1) {
    listener.notice(
        fmt::format("{} has {} pixels an example, which is no square; taking them as one row",
                    input.name(), split.width));
  }

  const std::string name = lowercase(Path(input.name()).filename().string());
  const bool emnist = name.starts_with("emnist");
  if (options.transpose.value_or(emnist) && !split.pixels.empty()) {
    split.transpose_images();
    if (!options.transpose)
      listener.notice(fmt::format(
          "Transposing the images of {}, as EMNIST needs; --transpose=false keeps them", name));
  }
  const bool letters =
      split.classes() == 27 || (emnist && name.find("letters") != std::string::npos);
  if (letters && !split.labels.empty() && std::ranges::min(split.labels) > 0)
    split.count_labels_from(1);
  return split;
}

}  // namespace

Source read_source(const DatasetFiles& files, const ReadOptions& options,
                   const Listener& listener) {
  Source source{read_split(files.train, options, listener)};
  // Kaggle's test table lacks the label column that --label-column names in its training table.
  if (source.train && files.test.main && !files.test.labels && !options.label_column.empty()) {
    source.test = read_split(files.test, {"none", options.transpose}, {});
    if (source.test->inputs() != source.train->inputs()) source.test.reset();
  }
  if (!source.test) source.test = read_split(files.test, options, listener);
  return source;
}

}  // namespace mnisttrain
