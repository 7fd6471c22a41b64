// Results as they are stored: JSON objects, one a line, in the .jsonl files of a folder.
// docs/formats.md describes them.
#pragma once

#include <string>
#include <vector>

#include "support/files.h"
#include "support/json.h"
#include "support/listener.h"

namespace mnisttrain {

inline constexpr int kResultsSchema = 1;

// With the schema and this machine's description.
Json new_row(const std::string& event);
Json unavailable_row(const std::string& name, const std::string& reason);
Json failure_row(const std::string& what, const std::string& reason);

bool is_result(const Json& row);

// The processor and core count in a row's machine description.
std::string host_of(const Json& row);

// Without the rows of a user's kernel that its latest check has outdated: they are of another
// version of the file, or that check failed.
std::vector<Json> current_rows(std::vector<Json> rows);

// The rows of all .jsonl files in the folders, each distinct one once. A line that is not JSON, as
// a power cut may leave, is skipped with a notice.
std::vector<Json> read_rows(const std::vector<Path>& folders, const Listener& listener);

}  // namespace mnisttrain
