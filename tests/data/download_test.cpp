#include "data/download.h"

#include "support/sha256.h"
#include "tests/helpers/fixtures.h"
#include "tests/helpers/loopback_server.h"

namespace mnisttrain {
namespace {

class DownloadTest : public testing::Test {
 protected:
  // The first part of the path says how the mirror behaves.
  Reply answer(const std::string& path) const {
    const std::string half = http_reply(body).bytes.substr(0, body.size() / 2);
    if (path.starts_with("/good/")) return http_reply(body);
    if (path.starts_with("/moved/"))
      return {"HTTP/1.1 302 -\r\nLocation: /good/a\r\nConnection: close\r\n\r\n"};
    if (path.starts_with("/html/")) return http_reply("<!DOCTYPE html><html>Please sign in</html>");
    if (path.starts_with("/cut/")) return {half};
    if (path.starts_with("/stalled/")) return {half, true};
    if (path.starts_with("/altered/")) return http_reply("y" + body.substr(1));
    if (path.starts_with("/endless/")) return http_reply(body + body);
    return http_reply("Not Found", 404);
  }

  void fetch(std::vector<std::string> mirrors, const Listener& listener = {}) const {
    for (std::string& mirror : mirrors) mirror.insert(0, server.url() + "/");
    download({{"a", body.size(), sha256_hex(body)}, {"b", body.size(), sha256_hex(body)}}, mirrors,
             folder.path(), std::chrono::milliseconds(500), listener);
  }

  std::string body = std::string(100000, 'x');
  TempFolder folder;
  LoopbackServer server{[this](const std::string& path) { return answer(path); }};
};

TEST(Sha256, MatchesTheStandardsExample) {
  EXPECT_EQ(sha256_hex("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST_F(DownloadTest, FollowsRedirectsAndReportsProgress) {
  double furthest = 0;
  fetch({"moved"}, {.progress = [&](const std::string&, double done) {
          furthest = std::max(furthest, done);
        }});
  EXPECT_EQ(contents(folder / "a"), body);
  EXPECT_EQ(furthest, 1);
}

TEST_F(DownloadTest, NamesEachFailureAndKeepsNothing) {
  const std::map<std::string, std::string> causes{
      {"missing", "404"},      {"html", "HTML page"},        {"cut", "bytes"},
      {"stalled", "too slow"}, {"altered", "wrong SHA-256"}, {"endless", "more than"}};
  for (const auto& cause : causes) {
    EXPECT_THAT(error_of([&] { fetch({cause.first}); }, Status::kFailed), HasSubstr(cause.second));
    EXPECT_TRUE(std::filesystem::is_empty(folder.path())) << cause.first;
  }
}

TEST_F(DownloadTest, FailsOverAndAsksAFailedMirrorOnlyOnce) {
  fetch({"missing", "html", "cut", "altered", "good"});
  EXPECT_EQ(contents(folder / "b"), body);
  EXPECT_EQ(server.requests(), 6);
}

TEST_F(DownloadTest, AMirrorsPasswordIsNotPrinted) {
  const std::string mirror = std::string(server.url()).insert(7, "me:secret@");
  EXPECT_THAT(error_of(
                  [&] {
                    download({{"a", 1, ""}}, {mirror}, folder.path(), std::chrono::seconds(1), {});
                  },
                  Status::kFailed),
              AllOf(HasSubstr("127.0.0.1"), Not(HasSubstr("secret"))));
}

TEST_F(DownloadTest, FetchesOnlyWhatIsMissingOrCut) {
  folder.write("a", body);
  fetch({"good"});
  EXPECT_EQ(server.requests(), 1);
  folder.write("b", body.substr(1));
  fetch({"good"});
  EXPECT_EQ(server.requests(), 2);
  EXPECT_EQ(contents(folder / "b"), body);
}

TEST_F(DownloadTest, TheListenerCanInterrupt) {
  const Listener listener{
      .progress = [](const std::string&, double) { fail(Status::kInterrupted, "stop"); }};
  EXPECT_EQ(error_of([&] { fetch({"stalled", "good"}, listener); }, Status::kInterrupted), "stop");
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace mnisttrain
