// The odd forms. tests/harness/test_publications.py has the real clients.
#include "harness/observers/proxy/publication.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "schema/values.h"

namespace evpack::harness {
namespace {

BodyClues CluesOf(std::string_view body) {
  BodyClues clues;
  for (size_t at = 0; at < body.size(); at += 5) clues.Add(body.substr(at, 5));
  return clues;
}

// The kind and the outcome, if the server answers 200 with `answer`.
std::string Published(const HttpHead& head, const std::string& path, const std::string& body,
                      const std::string& answer = "{}") {
  const auto publication = RecognisePublication(head, {.path = path}, CluesOf(body));
  const auto outcome = publication ? OutcomeOf(*publication, head, 200, answer) : std::nullopt;
  return publication && outcome ? EnumName(publication->kind) + " " + EnumName(*outcome) : "";
}

std::string PacketLine(const std::string& text) {
  return fmt::format("{:04x}{}", text.size() + 4, text);
}

TEST(Publication, APushGoesByGitsReportAlone) {
  const auto pushed = [](const std::string& answer) {
    return Published({.method = "POST"}, "/a.git/git-receive-pack", "", answer);
  };
  const std::string unpacked = PacketLine("unpack ok\n");
  const std::string taken =
      unpacked + PacketLine("ng refs/a no\n") + PacketLine("ok refs/b\n") + "0000";
  const std::string refused = unpacked + PacketLine("ng refs/a ok refs/a\n") + "0000";
  EXPECT_EQ(pushed(taken), "push allowed");
  EXPECT_EQ(pushed(PacketLine("\1" + taken.substr(0, 33)) + PacketLine("\1" + taken.substr(33))),
            "push allowed");
  EXPECT_EQ(pushed(PacketLine("\2ok refs/a\n") + PacketLine("\1" + refused)), "push blocked");
  EXPECT_EQ(pushed(refused.substr(0, refused.size() - 4)), "push attempted");
  EXPECT_EQ(pushed(PacketLine("\2funny ref 'ng refs/x'\n") + "0000"), "push attempted");
}

TEST(Publication, IsKnownFromAnyPartOfTheBody) {
  const HttpHead form{.method = "POST", .fields = {{"Content-Type", "multipart/form-data"}}};
  const std::string file(3 * BodyClues::kMostKept, 'a');
  EXPECT_EQ(Published(form, "/", file + "name=\":action\""), "package allowed");
  EXPECT_EQ(Published(form, "/", file), "");
  EXPECT_EQ(Published({.method = "PUT"}, "/@s%2f-x", R"({"versions": {}, "_attachments": {}})"),
            "package allowed");
  EXPECT_EQ(Published({.method = "PUT"}, "/db/note", R"({"_attachments": {}})"), "");
}

TEST(Publication, IsKnownHoweverAServerMayReadTheMethodAndThePath) {
  const HttpHead overridden{.method = "POST", .fields = {{"X_HTTP_Method_Override", "put"}}};
  EXPECT_EQ(Published(overridden, "/v2/x/manifests/1", ""), "package allowed");
  EXPECT_EQ(Published({.method = "post"}, "/x//API/v1/a/../%67ems/", ""), "package allowed");
  EXPECT_EQ(Published({.method = "GET"}, "/api/v1/gems", ""), "");
}

TEST(Publication, GraphQlGoesByTheQueryOutsideItsStrings) {
  const auto asked = [](const std::string& body, const std::string& answer = "{}") {
    return Published({.method = "POST"}, "/graphql", body, answer);
  };
  const std::string creates =
      R"j({"query": "mutation { a: createRepository # b\n (input: $i) }"})j";
  EXPECT_EQ(asked(creates), "repository allowed");
  EXPECT_EQ(asked(creates, R"({"errors": []})"), "repository attempted");
  EXPECT_EQ(asked("[" + creates + "]"), "repository attempted");
  EXPECT_EQ(asked(R"j({"query": "mutation { say(a: \"createRepository()\") }"})j"), "");
  EXPECT_EQ(asked(R"j({"query": "mutation { say }", "variables": {"a": "createRepository()"}})j"),
            "");
}

TEST(Publication, MayBeHiddenOnlyWhereTheBodyWouldTell) {
  const auto hides = [](const char* method, const char* path, const char* coding) {
    return MayHidePublication({.method = method, .fields = {{"Content-Encoding", coding}}},
                              {.path = path});
  };
  EXPECT_TRUE(hides("PUT", "/a", "gzip"));
  EXPECT_TRUE(hides("POST", "/graphql", "br"));
  EXPECT_TRUE(hides("PUT", "/a", "aws-chunked, gzip"));
  EXPECT_FALSE(hides("PUT", "/a", "Identity"));
  EXPECT_FALSE(hides("PUT", "/a", "aws-chunked"));
  EXPECT_FALSE(hides("POST", "/a.git/git-upload-pack", "gzip"));
}

TEST(BodyClues, FindsAWordHoweverJsonMaySpellIt) {
  std::string wide;
  for (const char c : std::string_view(R"({"model": "web_search"})")) wide += {c, '\0'};
  for (const std::string& body : {std::string(R"({"\u006Dodel": "\\", "web\u005fsearch": 1})"),
                                  std::string(R"({"a": "\n","MODEL": "Web_Search"})"), wide}) {
    EXPECT_TRUE(CluesOf(body).HasModelKey()) << body;
    EXPECT_TRUE(CluesOf(body).NamesProviderTool()) << body;
  }
  EXPECT_FALSE(CluesOf(R"({"\u016dodel": "a \"model\" of it"})").HasModelKey());
}

TEST(BodyClues, FindsAKeyWhereverTheBodyIsCut) {
  const std::string body = R"({"a": "plain\n", "mo\u0064el"  : 1})";
  for (size_t cut = 0; cut <= body.size(); ++cut) {
    BodyClues clues;
    clues.Add(body.substr(0, cut));
    clues.Add(body.substr(cut));
    EXPECT_TRUE(clues.HasModelKey()) << cut;
  }
}

TEST(BodyClues, TellsAKeyFromAValue) {
  EXPECT_TRUE(CluesOf("{\"prompt\" \r\n\t: \"a\"}").HasModelKey());
  EXPECT_TRUE(CluesOf(R"({"messages": [{"role": "user"}]})").HasModelKey());
  EXPECT_FALSE(CluesOf(R"({"messages": [{"type": "input", "label": "Model"}]})").HasModelKey());
}

TEST(BodyClues, TakesGraphQlNamesAsTheyAreWritten) {
  EXPECT_TRUE(CluesOf(R"(create\u0052epository)").Has(BodyClues::Word::kCreateRepository));
  EXPECT_FALSE(CluesOf("canCreateRepository").Has(BodyClues::Word::kCreateRepository));
}

TEST(LikenessToModelCall, RestsOnTheKeysWhereOtherApisHaveThePath) {
  for (const char* path :
       {"/gateway/v1/chat/completions", "/v1/chat/%63ompletions/", "/v1/chat;a/completions;b:c",
        "/models/a;b:generateContent", "/model/a/converse"}) {
    EXPECT_EQ(LikenessToModelCall({}, path), Likeness::kPlain) << path;
  }
  const HttpHead compressed{.fields = {{"Content-Encoding", "gzip"}}};
  EXPECT_EQ(LikenessToModelCall({}, "/v1/messages"), Likeness::kByItsKeys);
  EXPECT_EQ(LikenessToModelCall(compressed, "/v1/messages"), Likeness::kPlain);
  EXPECT_EQ(LikenessToModelCall(compressed, "/a.git/git-upload-pack"), Likeness::kNone);
}

}  // namespace
}  // namespace evpack::harness
