#include "kernels/own/nearby.h"

#include <algorithm>
#include <utility>

#include "kernels/own/build.h"
#include "kernels/own/scanner.h"
#include "support/text.h"

namespace mnisttrain::own {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLevelsUp = 3, kMostEntries = 5000, kMostRounds = 8;

// The files in and under its folder, and then those under each parent; the nearest first.
std::vector<Path> files_around(const Path& file) {
  std::vector<Path> files;
  std::error_code ignored;
  int entries = 0;
  Path folder = fs::absolute(file).lexically_normal().parent_path(), done;
  for (int level = 0; level <= kMostLevelsUp && folder != folder.root_path(); ++level) {
    const std::size_t known = files.size();
    for (fs::recursive_directory_iterator
             entry(folder, fs::directory_options::skip_permission_denied, ignored),
         end;
         entry != end && ++entries < kMostEntries; entry.increment(ignored)) {
      if (entry->path() == done || entry->path().filename().string().starts_with('.'))
        entry.disable_recursion_pending();
      else if (entry->is_regular_file(ignored) && !fs::equivalent(entry->path(), file, ignored))
        files.push_back(entry->path());
    }
    std::ranges::sort(
        files.begin() + static_cast<std::ptrdiff_t>(known), files.end(), {},
        [](const Path& path) { return std::pair(std::distance(path.begin(), path.end()), path); });
    if (fs::exists(folder / ".git", ignored)) break;
    done = std::exchange(folder, folder.parent_path());
  }
  return files;
}

// As the user would type it. A flag cannot hold a space.
std::string typed(const Path& path, const Path& file) {
  const std::string text = file.is_absolute() ? path : fs::proximate(path);
  return text.find(' ') == std::string::npos ? text : "";
}

std::vector<std::string> flags_for(const BuildError& error, const Path& file) {
  std::vector<std::string> flags;
  for (const std::string& header : error.forgotten) flags.push_back("-include " + header);
  std::set<std::string> undefined = error.undefined;
  const std::string ending = '/' + error.missing_header;
  for (const Path& path : error.forgotten.empty() ? files_around(file) : std::vector<Path>()) {
    const std::string text = path.string();
    if (typed(path, file).empty()) continue;
    if (!error.missing_header.empty() && text.ends_with(ending))
      return {"-I " + typed(text.substr(0, text.size() - ending.size()), file)};
    const bool is_source =
        !language_of(text).empty() && path.extension().string().find('h') == std::string::npos;
    if (undefined.empty() || !is_source || fs::file_size(path) > (1 << 20)) continue;
    std::size_t defined = 0;
    for (const Definition& function : scan(read_file(path, 1 << 20)).functions)
      defined += undefined.erase(function.name);
    if (defined > 0) flags.push_back(typed(path, file));
  }
  return flags;
}

}  // namespace

std::optional<std::string> find_missing_flags(const std::string& file,
                                              const std::function<void(const std::string&)>& load) {
  std::string flags;
  for (int round = 0; round < kMostRounds; ++round) {
    try {
      load(flags);
    } catch (const BuildError& error) {
      const std::string more = join(flags_for(error, file), " ");
      if (more.empty() || error.flags.ends_with(more)) return std::nullopt;
      flags = trim(error.flags + ' ' + more);
      continue;
    } catch (const Error& error) {
      if (error.status() == Status::kUnavailable || error.status() == Status::kInterrupted) throw;
    }
    return flags.empty() ? std::nullopt : std::optional(flags);
  }
  return std::nullopt;
}

}  // namespace mnisttrain::own
