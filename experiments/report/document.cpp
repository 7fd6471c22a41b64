#include "experiments/report/document.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "experiments/report/svg.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

template <class... Cases>
struct Match : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Match(Cases...) -> Match<Cases...>;

constexpr const char* kPageStart = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>mnisttrain report</title>
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1f2328; --faint: #59636e; --rule: #d8dee4; --link: #0969da }
@media (prefers-color-scheme: dark) {
  :root { --page: #0d1117; --ink: #e6edf3; --faint: #9198a1; --rule: #30363d; --link: #4493f8 }
}
body { font: 16px/1.5 system-ui, sans-serif; max-width: 1040px; margin: 1em auto; padding: 0 16px;
       background: var(--page); color: var(--ink); overflow-wrap: anywhere }
h1 { font-size: 1em; margin: 0; color: var(--faint) }
h1 + p { font-size: 1.25em; line-height: 1.35; font-weight: 600; margin: .3em 0 }
h2 { margin-top: 2em; border-bottom: 1px solid var(--rule) }
h3 { margin-top: 2em }
nav a { display: block; color: var(--link); margin: .2em 0 }
nav .level3 { margin-left: 1.5em }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; margin: 1em 0 }
th, td { padding: .25em .6em; border-bottom: 1px solid var(--rule); text-align: left }
th { overflow-wrap: normal; vertical-align: bottom }
pre { white-space: pre-wrap; font-size: 12px }
.number { text-align: right }
td.number { white-space: nowrap }
figure { margin: .7em -6px }
svg { display: block; max-width: 100%; height: auto }
.narrow { display: none }
@media (max-width: 760px) { .wide { display: none } .narrow { display: block } }
/* Where columns have no room, a row becomes a few lines, and each cell carries its heading. */
@media (max-width: 900px) {
  table, tbody { display: block }
  tr { display: flex; flex-wrap: wrap; gap: 0 1em; padding: .4em 0; border-bottom: 1px solid var(--rule) }
  tr:first-child, td:empty { display: none }
  td { padding: 0; border: 0 }
  td[data-heading]::before { content: attr(data-heading) ": "; color: var(--faint) }
  td:not([data-heading]) { width: 100%; font-weight: 600 }
}
@media (max-width: 500px) { h1 + p { font-size: 1.05em } }
</style>
)";

std::string figure_path(const Figure& figure, int number) {
  return fmt::format("charts/{:02}-{}.svg", number, figure.kind);
}

std::string escape_markdown(std::string_view text) {
  const auto in_word = [&](std::size_t i) {
    return i < text.size() && std::isalnum(static_cast<unsigned char>(text[i])) != 0;
  };
  std::string escaped;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool special =
        std::string_view("\\`*[]<>|&#~$").find(text[i]) != std::string_view::npos ||
        (text[i] == '_' && !(in_word(i - 1) && in_word(i + 1)));
    if (special) escaped += '\\';
    escaped += text[i] == '\n' || text[i] == '\r' ? ' ' : text[i];
  }
  return escaped;
}

std::string markdown_table(const Table& table) {
  std::string headings = "|";
  std::string rule = "|";
  for (std::size_t column = 0; column < table.headings.size(); ++column) {
    headings += fmt::format(" {} |", escape_markdown(table.heading(column)));
    rule += table.aligns_right(column) ? "--:|" : "---|";
  }
  std::string text = headings + '\n' + rule;
  for (const auto& row : table.rows) {
    text += "\n|";
    for (const std::string& cell : row) text += fmt::format(" {} |", escape_markdown(cell));
  }
  return text;
}

std::string html_table(const Table& table) {
  std::string html = "<table>\n<tr>";
  std::vector<std::string> cell_starts;
  for (std::size_t column = 0; column < table.headings.size(); ++column) {
    const std::string heading = escape_markup(table.heading(column));
    const char* style = table.aligns_right(column) ? " class=\"number\"" : "";
    const bool names_the_row = !table.aligns_right(column) && (column == 0 || heading == "backend");
    html += fmt::format("<th{}>{}</th>", style, heading);
    cell_starts.push_back(
        names_the_row ? "<td>" : fmt::format("<td{} data-heading=\"{}\">", style, heading));
  }
  for (const auto& row : table.rows) {
    html += "</tr>\n<tr>";
    for (std::size_t column = 0; column < row.size(); ++column)
      html += cell_starts[column] + escape_markup(row[column]) + "</td>";
  }
  return html + "</tr>\n</table>";
}

std::string html_figure(const Figure& figure) {
  if (figure.narrow_svg.empty()) return "<figure>" + figure.svg + "</figure>";
  return fmt::format("<figure class=\"wide\">{}</figure>\n<figure class=\"narrow\">{}</figure>",
                     figure.svg, figure.narrow_svg);
}

// A piece of text for each block.
std::vector<std::string> render(const Document& document, const auto& render_block) {
  std::vector<std::string> pieces;
  pieces.reserve(document.blocks.size());
  for (const auto& block : document.blocks) pieces.push_back(std::visit(render_block, block));
  return pieces;
}

// Puts an anchor before the piece of each section's heading, and returns their links as lines.
std::string link_sections(const Document& document, std::vector<std::string>& pieces,
                          const auto& link) {
  std::string links;
  int sections = 0;
  for (std::size_t i = document.answer_blocks; i < pieces.size(); ++i) {
    const auto* heading = std::get_if<Heading>(&document.blocks[i]);
    if (heading == nullptr || heading->level > 3) continue;
    const std::string id = fmt::format("section-{}", ++sections);
    pieces[i] = fmt::format("<a id=\"{}\"></a>\n\n{}", id, pieces[i]);
    links += '\n' + link(*heading, id);
  }
  return links;
}

}  // namespace

void Document::add_sentences(const std::vector<std::string>& sentences) {
  std::vector<std::string> present = sentences;
  std::erase(present, "");
  if (!present.empty()) blocks.emplace_back(Paragraph{join(present, " ")});
}

std::string Document::text() const {
  std::vector<std::string> pieces = render(
      *this, Match{[](const Heading& h) {
                     return h.text + '\n' +
                            std::string(text_width(h.text), h.level <= 2 ? '=' : '-');
                   },
                   [](const Paragraph& p) { return p.verbatim ? p.text : wrapped(p.text, 100); },
                   [](const Table& table) { return table.text(); },
                   [](const Figure& figure) { return figure.text; }});
  bool shown = true;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    if (const auto* heading = std::get_if<Heading>(&blocks[i])) shown = heading->in_terminal;
    if (!shown) pieces[i].clear();
  }
  // A chart can be higher than the terminal, so the answer's sentence comes below it.
  for (std::size_t i = 1; i < answer_blocks; ++i) {
    if (std::holds_alternative<Figure>(blocks[i])) std::swap(pieces[i - 1], pieces[i]);
  }
  std::rotate(pieces.begin(), pieces.begin() + answer_blocks, pieces.end());
  std::erase(pieces, "");
  return without_controls(join(pieces, "\n\n"));
}

std::string Document::opening() const {
  Document first, sentence;
  for (std::size_t i = 1; i < answer_blocks; ++i) {
    (std::holds_alternative<Paragraph>(blocks[i]) ? sentence : first).blocks.push_back(blocks[i]);
    if (std::holds_alternative<Table>(blocks[i]) || std::holds_alternative<Figure>(blocks[i]))
      break;
  }
  // The sentence stays in view below its chart.
  first.blocks.insert(first.blocks.end(), sentence.blocks.begin(), sentence.blocks.end());
  return first.text();
}

std::string Document::markdown() const {
  int figures = 0;
  std::vector<std::string> pieces = render(
      *this,
      Match{[](const Heading& h) {
              return std::string(h.level, '#') + ' ' + escape_markdown(h.text);
            },
            [](const Paragraph& p) {
              return p.verbatim ? "    " + replace_all(without_controls(p.text), "\n", "\n    ")
                                : escape_markdown(p.text);
            },
            [](const Table& table) { return markdown_table(table); },
            [&](const Figure& f) {
              return fmt::format("![{}]({})", escape_markdown(f.title), figure_path(f, ++figures));
            }});
  if (answer_blocks > 0) {
    const std::string links = link_sections(*this, pieces, [](const Heading& h, const auto& id) {
      return fmt::format("{}- [{}](#{})", h.level == 3 ? "  " : "", escape_markdown(h.text), id);
    });
    pieces.insert(pieces.begin() + answer_blocks, "## Contents\n" + links);
  }
  return join(pieces, "\n\n") + '\n';
}

std::string Document::html() const {
  std::vector<std::string> pieces =
      render(*this, Match{[](const Heading& h) {
                            return fmt::format("<h{0}>{1}</h{0}>", h.level, escape_markup(h.text));
                          },
                          [](const Paragraph& p) {
                            return fmt::format("<{0}>{1}</{0}>", p.verbatim ? "pre" : "p",
                                               escape_markup(p.text));
                          },
                          [](const Table& table) { return html_table(table); },
                          [](const Figure& figure) { return html_figure(figure); }});
  if (answer_blocks > 0) {
    const std::string links = link_sections(*this, pieces, [](const Heading& h, const auto& id) {
      return fmt::format(R"(<a class="level{}" href="#{}">{}</a>)", h.level, id,
                         escape_markup(h.text));
    });
    pieces.insert(pieces.begin() + answer_blocks, "<h2>Contents</h2>\n<nav>" + links + "</nav>");
  }
  return kPageStart + join(pieces, "\n\n") + "\n</html>\n";
}

std::vector<std::pair<std::string, std::string>> Document::figure_files() const {
  std::vector<std::pair<std::string, std::string>> files;
  for (const auto& block : blocks) {
    if (const auto* figure = std::get_if<Figure>(&block))
      files.emplace_back(figure_path(*figure, static_cast<int>(files.size()) + 1), figure->svg);
  }
  return files;
}

}  // namespace mnisttrain
