#include "kernels/own/declarations.h"

#include <algorithm>
#include <span>
#include <utility>

#include "support/text.h"

namespace mnisttrain::own {
namespace {

using Tokens = std::vector<std::string>;
using Span = std::span<const std::string>;

bool in_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || (c & 0x80) != 0;
}

bool has(Span tokens, std::string_view token) { return std::ranges::count(tokens, token) > 0; }

// Words, "<<<", and single characters. A string or a character is just its opening quote.
void add_tokens(std::string_view line, Tokens& tokens) {
  for (std::size_t i = 0, end = 0; i < line.size(); i = end) {
    end = i + 1;
    while (in_word(line[i]) && end < line.size() &&
           (in_word(line[end]) || (std::isdigit(line[i]) != 0 && line[end] == '\'')))
      ++end;
    if (std::isspace(static_cast<unsigned char>(line[i])) == 0)
      tokens.emplace_back(line.substr(i, end - i));
    if (line[i] == '"' || line[i] == '\'') {
      while (end < line.size() && line[end] != line[i]) end += line[end] == '\\' ? 2 : 1;
      ++end;
    }
    if (tokens.size() >= 3 && std::ranges::count(Span(tokens).last(3), "<") == 3) {
      tokens.resize(tokens.size() - 2);
      tokens.back() = "<<<";
    }
  }
}

// The place after the bracket that closes the one at `open`.
std::size_t after_group(Span tokens, std::size_t open) {
  const std::string& opening = tokens[open];
  const char* closing = opening == "(" ? ")" : opening == "{" ? "}" : opening == "[" ? "]" : ">";
  for (int depth = 0; open < tokens.size();) {
    depth += (tokens[open] == opening ? 1 : 0) - (tokens[open] == closing ? 1 : 0);
    ++open;
    if (depth == 0) break;
  }
  return open;
}

class Reader {
 public:
  explicit Reader(Declarations& found) : found_(found) {}

  void read(Span tokens, const std::string& scope) {
    Tokens head;  // of the declaration so far
    for (std::size_t i = 0, next = 0; i < tokens.size(); i = next) {
      const std::string& token = tokens[i];
      const bool prefix =
          (token == "__attribute__" || token == "template") && i + 1 < tokens.size();
      next = prefix ? after_group(tokens, i + 1) : token == "{" ? after_group(tokens, i) : i + 1;
      const Span group = tokens.subspan(i + 1, next - i - 1);
      if (prefix && token != "template") {
        if (has(group, "global") || has(group, "device"))
          head.emplace_back(has(group, "global") ? "__global__" : "__device__");
      } else if (token == "{") {
        if (define(head, group, scope)) head.clear();
      } else if (token == ";") {
        declare(head);
        head.clear();
      } else if (token != "}") {
        head.push_back(token);
      }
    }
  }

 private:
  void add_words(const std::string& owner, Span tokens) {
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      found_.words[owner].insert(tokens[i]);
      if (i > 0 && tokens[i] == "(") found_.words[owner].insert(tokens[i - 1] + "(");
    }
  }

  // Takes what ends in a semicolon: an alias of a type, a variable, or a prototype.
  void declare(Span head) {
    if (head.size() > 3 && head[0] == "using" && head[2] == "=") {
      aliases_[head[1]] = {head.begin() + 3, head.end()};
    } else if (head.size() > 2 && head[0] == "typedef") {
      const auto name = std::ranges::find(head, "[") - 1;
      aliases_[*name] = {head.begin() + 1, name};
      if (name + 1 != head.end()) aliases_[*name].emplace_back("*");
    } else if (has(head, "=") || !has(head, "(")) {
      add_words("", head);
    }
  }

  // Takes what has braces, and returns whether they end the declaration.
  bool define(Span head, Span body, const std::string& scope) {
    if (has(head, "namespace") || (!head.empty() && head.back() == "\"")) {
      const Tokens name(std::min(std::ranges::find(head, "namespace") + 1, head.end()), head.end());
      read(body, name.empty() ? scope : scope + join(name, "") + "::");
      return true;
    }
    const auto open = std::ranges::find(head, "(");
    if (open == head.end() || open == head.begin() || has({head.begin(), open}, "=")) {
      const auto keyword =
          std::ranges::find_if(head, [](const auto& t) { return t == "struct" || t == "class"; });
      const bool named = head.end() - keyword > 1 && !has(head, "=");
      if (named) aliases_[keyword[1]] = {"struct"};
      add_words(named ? keyword[1] : "", body);
      return named && head[0] != "typedef";
    }
    const std::size_t at = open - head.begin();
    const bool method = at > 3 && head[at - 2] == ":";
    add_words(method ? head[at - 4] : head[at - 1], body);
    if (method || !in_word(head[at - 1][0])) return true;
    Function function{scope + head[at - 1],    {},
                      has(head, "__global__"), has(head, "__device__"),
                      has(head, "template"),   has(head.first(at), "void")};
    const Span list = head.subspan(at + 1, after_group(head, at) - at - 1);
    Tokens words;
    for (std::size_t i = 0; i < list.size();) {
      if (list[i] == "," || i + 1 == list.size())
        function.parameters.push_back(parameter(std::exchange(words, {})));
      else
        words.push_back(list[i]);
      i = list[i] == "[" || list[i] == "<" ? after_group(list, i) : i + 1;
    }
    found_.functions.push_back(function);
    return true;
  }

  Parameter parameter(Tokens words) const {
    words.erase(std::ranges::find(words, "="), words.end());
    const auto name =
        std::find_if(words.rbegin(), words.rend(), [](const auto& w) { return in_word(w[0]); });
    Parameter result{Kind::kOther, name == words.rend() ? "" : lowercase(*name)};
    const auto named = static_cast<std::size_t>(words.rend() - name - 1);
    for (std::size_t i = 0; i < std::min<std::size_t>(words.size(), 64); ++i) {
      if (const auto alias = aliases_.find(words[i]);
          alias != aliases_.end() && (i != named || i == 0) && !has(words, "struct"))
        words.insert(words.end(), alias->second.begin(), alias->second.end());
    }
    // The first index of an array is a pointer, and further ones lie flat behind it.
    const auto stars =
        std::ranges::count(words, "*") + (has(words, "[") && !has(words, "(") ? 1 : 0);
    const auto any = [&](const char* list) {
      return std::ranges::any_of(split(list), [&](const auto& w) { return has(words, w); });
    };
    result.is_const = std::ranges::find(words, "const") < std::ranges::find(words, "*");
    result.kind = any("cudaStream_t,CUstream_st")               ? Kind::kStream
                  : any("Product") && stars == 0                ? Kind::kProduct
                  : any("struct,<")                             ? Kind::kStruct
                  : stars == 0 && any("float,double,T")         ? Kind::kScalar
                  : stars == 0                                  ? Kind::kInteger
                  : any("char,int,long,short,void,half,__half") ? Kind::kOther
                  : stars > 1                                   ? Kind::kRows
                  : any("double")                               ? Kind::kDoubles
                                                                : Kind::kMatrix;
    return result;
  }

  Declarations& found_;
  std::map<std::string, Tokens> aliases_;
};

}  // namespace

std::vector<int> Function::places_of(Kind kind) const {
  std::vector<int> places;
  for (int i = 0; i < std::ssize(parameters); ++i) {
    if (parameters[i].kind == kind) places.push_back(i);
  }
  return places;
}

std::set<std::string> Declarations::reached_from(const std::string& name) const {
  std::set<std::string> reached;
  for (Tokens waiting{"", plain_name(name)}; !waiting.empty();) {
    const auto found = words.find(waiting.back());
    waiting.pop_back();
    if (found == words.end()) continue;
    for (const std::string& word : found->second) {
      if (reached.insert(word).second) waiting.push_back(word);
    }
  }
  return reached;
}

Declarations read_declarations(const std::string& preprocessed) {
  Declarations found;
  Tokens tokens;
  bool users = true;
  for (const std::string& line : split(preprocessed, '\n')) {
    const std::size_t quote = line.find('"');
    if (line.starts_with("# ") && quote != std::string::npos) {  // as in: # 12 "path" 1
      const std::string path = line.substr(quote + 1, line.rfind('"') - quote - 1);
      users = path.find("users-") < 3;
      found.files.insert(path);
    } else if (users && !line.starts_with('#')) {
      add_tokens(line, tokens);
    }
  }
  Reader(found).read(tokens, "");
  return found;
}

std::string plain_name(const std::string& name) {
  const std::string qualified = name.substr(0, name.find('<'));
  return qualified.substr(qualified.rfind(':') + 1);
}

}  // namespace mnisttrain::own
