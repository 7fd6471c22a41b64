#include "experiments/report/document.h"

#include <fmt/format.h>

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
:root { color-scheme: light dark; --page: #fff; --ink: #1f2328; --rule: #d8dee4 }
@media (prefers-color-scheme: dark) { :root { --page: #0d1117; --ink: #e6edf3; --rule: #30363d } }
body { font: 16px/1.55 system-ui, sans-serif; max-width: 960px; margin: 2em auto; padding: 0 1em;
       background: var(--page); color: var(--ink); overflow-wrap: anywhere }
h2 { margin-top: 2em; border-bottom: 1px solid var(--rule) }
h3 { margin-top: 2em }
.table { overflow-x: auto; margin: 1em 0 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .25em .6em; border-bottom: 1px solid var(--rule); text-align: left; white-space: nowrap }
pre { overflow-x: auto; font-size: 13px }
.number { text-align: right }
svg { display: block; max-width: 100%; height: auto; margin: 1.5em 0 }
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
  const auto cell = [&](const char* tag, std::size_t column, const std::string& text) {
    return fmt::format("<{0}{1}>{2}</{0}>", tag,
                       table.aligns_right(column) ? " class=\"number\"" : "", escape_markup(text));
  };
  std::string html = "<div class=\"table\"><table>\n<tr>";
  for (std::size_t column = 0; column < table.headings.size(); ++column)
    html += cell("th", column, table.heading(column));
  for (const auto& row : table.rows) {
    html += "</tr>\n<tr>";
    for (std::size_t column = 0; column < row.size(); ++column)
      html += cell("td", column, row[column]);
  }
  return html + "</tr>\n</table></div>";
}

std::string wrap(const std::string& text) {
  constexpr int kColumns = 100;
  std::vector<std::string> lines(1);
  for (const std::string& word : split(text, ' ')) {
    if (!lines.back().empty() && text_width(lines.back()) + 1 + text_width(word) > kColumns)
      lines.emplace_back();
    lines.back() += (lines.back().empty() ? "" : " ") + word;
  }
  return join(lines, "\n");
}

std::string render(const Document& document, const auto& render_block) {
  std::vector<std::string> pieces;
  for (const auto& block : document.blocks) pieces.push_back(std::visit(render_block, block));
  std::erase(pieces, "");
  return join(pieces, "\n\n");
}

}  // namespace

void Document::add_sentences(const std::vector<std::string>& sentences) {
  std::vector<std::string> present = sentences;
  std::erase(present, "");
  if (!present.empty()) blocks.emplace_back(Paragraph{join(present, " ")});
}

std::string Document::text() const {
  return render(
      *this,
      Match{[](const Heading& h) {
              return h.level == 1 ? ""
                                  : h.text + '\n' +
                                        std::string(text_width(h.text), h.level == 2 ? '=' : '-');
            },
            [](const Paragraph& p) { return p.verbatim ? without_controls(p.text) : wrap(p.text); },
            [](const Table& table) { return table.text(); },
            [](const Figure&) { return std::string(); }});
}

std::string Document::markdown() const {
  int figures = 0;
  return render(*this, Match{[](const Heading& h) {
                               return std::string(h.level, '#') + ' ' + escape_markdown(h.text);
                             },
                             [](const Paragraph& p) {
                               return p.verbatim ? "    " + replace_all(without_controls(p.text),
                                                                        "\n", "\n    ")
                                                 : escape_markdown(p.text);
                             },
                             [](const Table& table) { return markdown_table(table); },
                             [&](const Figure& f) {
                               return fmt::format("![{}]({})", escape_markdown(f.title),
                                                  figure_path(f, ++figures));
                             }}) +
         '\n';
}

std::string Document::html() const {
  return kPageStart +
         render(*this, Match{[](const Heading& h) {
                               return fmt::format("<h{0}>{1}</h{0}>", h.level,
                                                  escape_markup(h.text));
                             },
                             [](const Paragraph& p) {
                               return fmt::format("<{0}>{1}</{0}>", p.verbatim ? "pre" : "p",
                                                  escape_markup(p.text));
                             },
                             [](const Table& table) { return html_table(table); },
                             [](const Figure& figure) { return figure.svg; }}) +
         "\n</html>\n";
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
