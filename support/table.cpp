#include "support/table.h"

#include <algorithm>

#include "support/text.h"

namespace mnisttrain {

void Table::drop_empty_columns() {
  for (auto column = std::ssize(headings) - 1; column >= 0; --column) {
    if (std::ranges::any_of(rows, [&](const auto& row) { return !row[column].empty(); })) continue;
    headings.erase(headings.begin() + column);
    for (auto& row : rows) row.erase(row.begin() + column);
  }
}

std::string Table::text() const {
  std::vector<std::string> lines(rows.size() + 1);
  for (std::size_t column = 0; column < headings.size(); ++column) {
    int width = text_width(heading(column));
    for (const auto& row : rows) width = std::max(width, text_width(row[column]));
    for (std::size_t line = 0; line < lines.size(); ++line) {
      const std::string cell = line == 0 ? heading(column) : rows[line - 1][column];
      const std::string padding(width - text_width(cell), ' ');
      lines[line] += (aligns_right(column) ? padding + cell : cell + padding) + "  ";
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return join(lines, "\n");
}

}  // namespace mnisttrain
