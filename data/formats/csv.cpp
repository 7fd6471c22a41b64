#include "data/formats/csv.h"

#include <cmath>
#include <cstring>
#include <optional>
#include <set>

#include "data/formats/csv_rows.h"
#include "data/pixels.h"
#include "support/error.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

using Cells = std::vector<std::string_view>;
using Names = std::vector<std::string>;

constexpr const char* kFlagAdvice =
    "Say which column holds the labels with --label-column first, last, none or NAME";

bool is_square(std::size_t count) {
  const auto side = static_cast<std::size_t>(std::lround(std::sqrt(count)));
  return count > 0 && side * side == count;
}

// Mostly numbers, so that one bad cell does not make a row a header. But pandas names unnamed
// columns 0, 1, 2, ..., which no picture's pixels do.
bool is_data(const Cells& cells) {
  std::size_t numbers = 0;
  std::size_t counting = 0;
  std::optional<double> previous;
  for (const std::string_view cell : cells) {
    const std::optional<double> value = CsvRows::number(cell);
    numbers += value ? 1 : 0;
    counting += value && previous && *value == *previous + 1 ? 1 : 0;
    previous = value;
  }
  const bool numbered =
      counting + 1 >= numbers && (counting >= 8 || (counting >= 3 && numbers < cells.size()));
  return numbers >= 2 && 2 * numbers > cells.size() && !numbered;
}

// A column kept aside, because only all of it shows whether it is labels or pixels.
struct EndColumn {
  std::size_t place;
  std::vector<double> values;

  bool could_be_labels() const { return std::ranges::all_of(values, is_label); }
  bool could_be_pixels() const { return std::ranges::all_of(values, PixelCollector::accepts); }
  double nonzero() const {
    return static_cast<double>(std::ssize(values) - std::ranges::count(values, 0));
  }

  // A picture's corner is nearly always black; where it is not, it is brighter than a class number.
  bool more_like_labels_than(const EndColumn& other) const {
    if (!could_be_labels()) return false;
    if (!other.could_be_labels() || !could_be_pixels()) return other.could_be_pixels();
    const double top = std::ranges::max(values);
    const double other_top = std::ranges::max(other.values);
    if (top > 0 && top < 64 && other_top >= 128) return true;
    return nonzero() > 4 * other.nonzero() && !(other_top > 0 && other_top < 64 && top >= 128);
  }
};

class CsvReader {
 public:
  CsvReader(Input& input, const std::string& label_column)
      : input_(input), start_(input.peek(512)), rows_(input), asked_(label_column) {}

  Split read() {
    read_header();
    choose_columns();
    do {
      if (!rows_.commented() && !std::ranges::equal(rows_.cells(), header_))
        read_row();  // joined files repeat it
    } while (rows_.next());

    Split split{.pixels = pixels_.take(), .format = "csv"};
    split.set_flat_shape(static_cast<int>(columns_.size() + (ends_.empty() ? 0 : 1)));
    split.labels = ends_.empty() ? labels_ : settle_ends(split.pixels);
    return split;
  }

 private:
  // Stops at the first row of data. The header is the widest row above it, and the rest are titles.
  void read_header() {
    std::vector<Names> above;
    for (bool found = false; !found;) {
      if (above.size() > 1000 || !rows_.next()) {
        if (above.size() == 1 && above[0].size() > 16)
          refuse("{} has a header but no examples", input_.name());
        refuse_start(input_.name(), start_, "a table of pixels");
      }
      found = !rows_.commented() && is_data(rows_.cells());
      if (!found) above.emplace_back(rows_.cells().begin(), rows_.cells().end());
    }
    width_ = rows_.cells().size();
    first_line_ = rows_.line();
    const auto rank = [](const Names& names) {
      return std::pair(std::ranges::any_of(names, is_label_name), names.size());
    };
    std::erase_if(above, [&](const Names& names) { return 2 * names.size() <= width_; });
    if (above.empty()) return;
    header_ = *std::ranges::max_element(above, {}, rank);
    if (header_.size() + 1 == width_ && !is_square(width_ - 1))
      header_.insert(header_.begin(), "");  // R names no row numbers
    width_ = header_.size();
  }

  static bool is_label_name(const std::string& name) {
    const Names known{"label", "labels", "class", "target", "digit", "category", "y"};
    return std::ranges::count(known, lowercase(name)) > 0;
  }

  // Row numbers, and columns that are only there because the table does not start at the edge.
  bool is_spare(std::size_t place) const {
    if (header_.empty()) return place < margin_;
    const std::string name = lowercase(header_[place]);
    if (name == lowercase(asked_) && !name.empty()) return false;
    const Names known{"", "#", "index", "id", "imageid"};
    return name.starts_with("unnamed:") || std::ranges::count(known, name) > 0;
  }

  // Text columns, such as notes or file names, are passed over if that leaves a square picture.
  void drop_text_columns() {
    const auto fits = [](std::size_t count) { return is_square(count) || is_square(count - 1); };
    std::vector<std::size_t> numeric = columns_;
    std::erase_if(numeric, [&](std::size_t place) {
      return place >= rows_.cells().size() || !CsvRows::number(rows_.cells()[place]);
    });
    if (!header_.empty() && !numeric.empty() && !fits(columns_.size()) && fits(numeric.size()))
      columns_ = numeric;
  }

  void choose_columns() {
    while (header_.empty() && rows_.cells()[margin_].empty()) ++margin_;
    for (std::size_t place = 0; place < width_; ++place) {
      if (!is_spare(place)) columns_.push_back(place);
    }
    drop_text_columns();
    const std::size_t count = columns_.size();
    // Two columns more than a square, without a header: the first numbers the rows.
    if (header_.empty() && asked_ != "first" && asked_ != "none" && count > 17 &&
        is_square(count - 2)) {
      row_number_place_ = columns_.front();
      columns_.erase(columns_.begin());
    }
    if (columns_.size() < 2) refuse("{} has too few columns for pixels", input_.name());

    needed_ = columns_.back() + 1;
    const auto label = find_label_column();
    if (label != columns_.end()) {
      label_place_ = *label;
      columns_.erase(label);
    } else if (asked_ != "none" && !is_square(columns_.size())) {
      if (!is_square(columns_.size() - 1)) {
        refuse("{} has {} columns, which is no square picture with or without a label\n{}",
               at_line(), columns_.size(), kFlagAdvice);
      }
      ends_ = {{columns_.front()}, {columns_.back()}};
      columns_ = {columns_.begin() + 1, columns_.end() - 1};
    }
    if (columns_.size() + ends_.size() / 2 > kMaxPixels)
      refuse("{} has over {} pixels a row, which is the limit", input_.name(), kMaxPixels);
  }

  std::vector<std::size_t>::iterator find_label_column() {
    if (asked_ == "first") return columns_.begin();
    if (asked_ == "last") return columns_.end() - 1;
    if (asked_ == "none") return columns_.end();
    const auto found = std::ranges::find_if(columns_, [&](std::size_t place) {
      return !header_.empty() && (asked_.empty() ? is_label_name(header_[place])
                                                 : lowercase(header_[place]) == lowercase(asked_));
    });
    if (found == columns_.end() && !asked_.empty()) {
      refuse("{} has no column named '{}'{}", input_.name(), asked_,
             header_.empty() ? ": it has no header" : "");
    }
    return found;
  }

  std::string at_line() const { return fmt::format("{} line {}", input_.name(), rows_.line()); }
  std::string at_cell(std::size_t place) const {
    return fmt::format("{}, column {}", at_line(), place + 1);
  }

  double number_at(std::size_t place) const {
    const std::string_view cell = rows_.cells()[place];
    const std::optional<double> value = CsvRows::number(cell);
    if (!value)
      refuse("{}: {}", at_cell(place),
             cell.empty() ? "the cell is empty"
                          : fmt::format("'{}' is not a number", printable(cell)));
    return *value;
  }

  void read_row() {
    const std::size_t cells = rows_.cells().size();
    for (std::size_t place = 0; place < std::min(margin_, cells); ++place) {
      if (!rows_.cells()[place].empty())
        refuse("{} line {}, column {}: the cell is empty", input_.name(), first_line_, place + 1);
    }
    if (cells < needed_ || cells > width_) {
      refuse("{}: the row has {} cells, but the {} has {}", at_cell(std::min(cells, width_)), cells,
             header_.empty() ? "first" : "header", width_);
    }
    if (row_number_place_ && !row_numbers_.insert(number_at(*row_number_place_)).second) {
      refuse(
          "{}: there is one column too many for a square picture and a label, and this is no row "
          "number\n{}",
          at_cell(*row_number_place_), kFlagAdvice);
    }
    if (label_place_) {
      const double label = number_at(*label_place_);
      if (!is_label(label))
        refuse("{}: {} is no label; labels are whole numbers from 0 to {}", at_cell(*label_place_),
               label, kMaxClasses - 1);
      labels_.push_back(static_cast<int>(label));
    }
    for (EndColumn& end : ends_) {
      end.values.push_back(number_at(end.place));
      if (!is_label(end.values.back()) && !PixelCollector::accepts(end.values.back())) {
        refuse("{}: {} is neither a label nor a pixel", at_cell(end.place), end.values.back());
      }
    }
    for (const std::size_t place : columns_) {
      const double value = number_at(place);
      if (!PixelCollector::accepts(value))
        refuse("{}: {} is no pixel; pixels run from 0 to 255, or from 0 to 1", at_cell(place),
               value);
      pixels_.add(value, [&] { return at_cell(place); });
    }
  }

  // Puts the end column that is pixels back among the others, and returns the one that is labels.
  std::vector<int> settle_ends(std::vector<std::uint8_t>& pixels) const {
    const bool label_first = ends_[0].more_like_labels_than(ends_[1]);
    if (label_first == ends_[1].more_like_labels_than(ends_[0])) {
      refuse("{}: it is not clear whether the first or the last column holds the labels\n{}",
             input_.name(), kFlagAdvice);
    }
    const std::vector<double>& labels = ends_[label_first ? 0 : 1].values;
    const std::vector<double>& corners = ends_[label_first ? 1 : 0].values;
    bool counts_rows = labels.size() > 64;
    for (std::size_t i = 1; i < labels.size(); ++i) counts_rows &= labels[i] == labels[i - 1] + 1;
    if (counts_rows)
      refuse("{}: column {} seems to number the rows, not to label them\n{}", input_.name(),
             ends_[label_first ? 0 : 1].place + 1, kFlagAdvice);

    const auto inner = std::ssize(columns_);
    pixels.resize(labels.size() * (inner + 1));
    for (auto row = std::ssize(labels) - 1; row >= 0; --row) {
      const auto to = pixels.begin() + row * (inner + 1);
      std::memmove(&to[label_first ? 0 : 1], &pixels[row * inner], inner);
      to[label_first ? inner : 0] = pixels_.to_byte(corners[row]);
    }
    return {labels.begin(), labels.end()};
  }

  Input& input_;
  std::string start_;
  CsvRows rows_;
  const std::string& asked_;
  Names header_;
  std::size_t width_ = 0, needed_ = 0;  // cells in a row, and up to the last that is read
  std::int64_t first_line_ = 0;
  std::size_t margin_ = 0;            // empty columns at the left
  std::vector<std::size_t> columns_;  // that are known to be pixels
  std::optional<std::size_t> label_place_, row_number_place_;
  std::set<double> row_numbers_;
  std::vector<EndColumn> ends_;  // none, or the first and the last
  PixelCollector pixels_;
  std::vector<int> labels_;
};

}  // namespace

Split read_csv(Input& input, const std::string& label_column) {
  return CsvReader(input, label_column).read();
}

}  // namespace mnisttrain
