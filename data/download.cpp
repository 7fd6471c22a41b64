#include "data/download.h"

#include <curl/curl.h>

#include <array>
#include <exception>
#include <memory>

#include "support/error.h"
#include "support/machine.h"
#include "support/sha256.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

// The libcurl in a wheel would look for certificates where the machine that built it kept them.
std::string users_certificates() {
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const auto file = environment(name)) return *file;
  }
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {  // Debian's, Red Hat's and SUSE's
    if (std::filesystem::exists(file)) return file;
  }
  return "";
}

// One file from one mirror, into memory.
class Transfer {
 public:
  Transfer(const RemoteFile& file, std::chrono::milliseconds patience, const Listener& listener)
      : file_(file), patience_(patience), listener_(listener) {}

  // Returns what went wrong, or nothing if `body` is the published file.
  std::string run(const std::string& url) {
    const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(),
                                                                   curl_easy_cleanup);
    if (!curl) return "libcurl did not start";
    const auto set = [&](CURLoption option, auto value) {
      curl_easy_setopt(curl.get(), option, value);
    };
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_USERAGENT, ("mnisttrain/" + version()).c_str());
    if (const auto file = users_certificates(); !file.empty()) set(CURLOPT_CAINFO, file.c_str());
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 8L);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(patience_.count()));
    set(CURLOPT_LOW_SPEED_LIMIT, 1024L);  // bytes a second; a trickle counts as silence
    set(CURLOPT_LOW_SPEED_TIME,
        static_cast<long>(std::chrono::ceil<std::chrono::seconds>(patience_).count()));
    set(CURLOPT_ERRORBUFFER, error_.data());
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    set(CURLOPT_QUICK_EXIT, 1L);  // do not wait for a name server that never answers
#endif
    set(CURLOPT_WRITEFUNCTION, &on_bytes);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFOFUNCTION, &on_tick);
    set(CURLOPT_XFERINFODATA, this);
    body_.reserve(file_.bytes);
    const CURLcode code = curl_easy_perform(curl.get());
    if (thrown_) std::rethrow_exception(thrown_);
    if (trim(body_).starts_with('<')) return "it sent an HTML page";
    if (code == CURLE_WRITE_ERROR) return "it sent more than the published size";
    if (code != CURLE_OK) return error_.data();
    return sha256_hex(body_) == file_.sha256 ? "" : "wrong SHA-256";
  }

  const std::string& body() const { return body_; }

 private:
  static std::size_t on_bytes(char* bytes, std::size_t /*one*/, std::size_t count, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    const std::size_t taken = std::min(count, self.file_.bytes - self.body_.size());
    self.body_.append(bytes, taken);
    return taken;  // taking less than all ends the transfer
  }

  // Called as bytes arrive, and about once a second when none do. Non-zero ends the transfer.
  static int on_tick(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    auto& self = *static_cast<Transfer*>(context);
    try {
      const double fraction =
          static_cast<double>(self.body_.size()) / static_cast<double>(self.file_.bytes);
      self.listener_.progress(self.file_.name, fraction);
    } catch (...) {  // an exception must not pass through C
      self.thrown_ = std::current_exception();
      return 1;
    }
    return 0;
  }

  const RemoteFile& file_;
  std::chrono::milliseconds patience_;
  const Listener& listener_;
  std::string body_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::exception_ptr thrown_;
};

// Without the user name and password that the address may hold.
std::string host_of(const std::string& url) {
  const std::shared_ptr<CURLU> parts(curl_url(), curl_url_cleanup);
  char* host = nullptr;
  curl_url_set(parts.get(), CURLUPART_URL, url.c_str(), CURLU_GUESS_SCHEME);
  curl_url_get(parts.get(), CURLUPART_HOST, &host, 0);
  const std::shared_ptr<char> owned(host, curl_free);
  return host != nullptr ? host : "a mirror";
}

bool is_whole(const Path& path, const RemoteFile& file) {
  std::error_code ignored;
  return std::filesystem::file_size(path, ignored) == file.bytes &&
         sha256_hex(read_file(path, file.bytes)) == file.sha256;
}

}  // namespace

void download(const std::vector<RemoteFile>& files, const std::vector<std::string>& mirrors,
              const Path& folder, std::chrono::milliseconds patience, const Listener& listener) {
  prepare_folder(folder);
  std::vector<std::string> failures;  // of the mirrors given up so far, in order
  for (const RemoteFile& file : files) {
    while (!is_whole(folder / file.name, file)) {
      if (failures.size() == mirrors.size()) {
        fail(Status::kFailed, "no mirror gave {} ({})", file.name, join(failures, "; "));
      }
      const std::string& mirror = mirrors[failures.size()];
      Transfer transfer(file, patience, listener);
      const std::string failure =
          transfer.run(mirror + (mirror.ends_with('/') ? "" : "/") + file.name);
      if (failure.empty()) {
        write_file(folder / file.name, transfer.body());
      } else {
        failures.push_back(fmt::format("{}: {}", host_of(mirror), failure));
      }
    }
  }
}

}  // namespace mnisttrain
