#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>

namespace mnisttrain {

using Json = nlohmann::ordered_json;

// On one line. Bytes that are not UTF-8, as a path may have, become U+FFFD.
inline std::string json_line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// A discarded value if `text` is not JSON, or nests so deep that walking it could exhaust the
// stack.
template <class Value = Json>
Value parse_json(std::string_view text) {
  constexpr int kMaxDepth = 32;
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size() && depth <= kMaxDepth; ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      quoted = !quoted;
    } else if (!quoted) {
      depth +=
          (text[i] == '[' || text[i] == '{' ? 1 : 0) - (text[i] == ']' || text[i] == '}' ? 1 : 0);
    }
  }
  return Value::parse(depth <= kMaxDepth ? text : "", nullptr, false);
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

// As a person would type it: text without quotes, a list with commas, null as nothing.
inline std::string plain_text(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_array()) return value.is_null() ? "" : json_line(value);
  std::string text;
  for (const Json& item : value) text += (text.empty() ? "" : ",") + plain_text(item);
  return text;
}

}  // namespace mnisttrain
