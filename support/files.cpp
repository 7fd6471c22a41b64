#include "support/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "support/error.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

off_t size_of(std::FILE* file) {
  struct stat status {};
  return ::fstat(fileno(file), &status) == 0 ? status.st_size : 0;
}

}  // namespace

File open_file(const Path& path, const char* mode) {
  File file(std::fopen(path.c_str(), mode));
  if (!file) refuse("cannot open {}: {}", path.string(), std::strerror(errno));
  return file;
}

std::string read_file(const Path& path, std::size_t max_bytes) {
  const File file = open_file(path, "rb");
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    bytes.append(chunk.data(), count);
    if (bytes.size() > max_bytes) {
      refuse("{} is over the limit of {}", path.string(), format_bytes(max_bytes));
    }
  }
  if (std::ferror(file.get())) refuse("cannot read {}: {}", path.string(), std::strerror(errno));
  return bytes;
}

void write_file(const Path& path, std::string_view bytes) {
  // The process id keeps two writers of one file apart; the last rename wins.
  const std::string temporary = fmt::format("{}.{}.tmp", path.string(), ::getpid());
  const File file(std::fopen(temporary.c_str(), "wb"));
  if (!file || !write_all(fileno(file.get()), bytes) || ::fsync(fileno(file.get())) != 0 ||
      std::rename(temporary.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    std::remove(temporary.c_str());
    fail(Status::kFailed, "cannot write {}: {}", path.string(), std::strerror(cause));
  }
}

void prepare_folder(const Path& folder) {
  if (folder.empty()) return prepare_folder(".");
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) refuse("cannot create the folder {}: {}", folder.string(), error.message());
  std::string probe = folder / ".mnisttrain-XXXXXX";
  const int descriptor = ::mkstemp(probe.data());
  if (descriptor < 0) refuse("cannot write in {}: {}", folder.string(), std::strerror(errno));
  ::close(descriptor);
  std::remove(probe.c_str());
}

LineFile::LineFile(const Path& path) : path_(path), file_(open_file(path, "a+b")) {
  // A line that a power cut left unfinished must not swallow the next.
  char last = '\n';
  if (!empty() && ::pread(fileno(file_.get()), &last, 1, size_of(file_.get()) - 1) == 1 &&
      last != '\n')
    append("");
}

bool LineFile::empty() const { return size_of(file_.get()) == 0; }

void LineFile::append(std::string_view line) {
  const off_t size = size_of(file_.get());
  if (write_all(fileno(file_.get()), std::string(line) + '\n')) return;
  const int cause = errno;
  [[maybe_unused]] const int ignored = ::ftruncate(fileno(file_.get()), size);  // no half a line
  fail(Status::kFailed, "cannot write {}: {}", path_.string(), std::strerror(cause));
}

}  // namespace mnisttrain
