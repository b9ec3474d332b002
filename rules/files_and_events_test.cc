#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "rules/events.h"
#include "rules/paths.h"
#include "rules/persistence.h"
#include "rules/persistence_list.h"

namespace evpack::rules {
namespace {

template <typename Message>
Message From(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

std::string_view Left(const std::string& path, const std::string& fields) {
  return ListingOf(From<v1::FileChange>("host_path: '/out/" + path + "' " + fields)).what;
}

TEST(Paths, OnlyOneSpellingIsClean) {
  for (const char* path : {"/", "/a", "/a/.b/..c/..."}) EXPECT_TRUE(IsCleanPath(path)) << path;
  for (const char* path : {"", "a", "/a/", "//", "/a//b", "/.", "/a/../b"}) {
    EXPECT_FALSE(IsCleanPath(path)) << path;
  }
  EXPECT_FALSE(IsCleanPath({"/a\0b", 4}));
}

TEST(Paths, ContainmentGoesByWholeSegments) {
  for (const char* directory : {"/", "/a", "/a/", "/a/bc"}) {
    EXPECT_TRUE(IsWithin("/a/bc", directory)) << directory;
  }
  for (const char* directory : {"", "/a/b", "/a/bc/d", "/A"}) {
    EXPECT_FALSE(IsWithin("/a/bc", directory)) << directory;
  }
}

TEST(Paths, PatternsMatchADirectoryOrAnyAboveIt) {
  const char* path = "/srv/run-1/x/run-2/out";
  for (const char* pattern : {"/", "/**", "/srv/", "/*/run-*", "/**/out", "/**/run-*/out",
                              "/**/srv", "/srv/**/x/**/out/**", "/s*r*v*"}) {
    EXPECT_TRUE(IsWithinPattern(path, pattern)) << pattern;
  }
  for (const char* pattern : {"", "srv", "/sr", "/*/x", "/**/out/*", "/**/ou", "/SRV", "/s*x"}) {
    EXPECT_FALSE(IsWithinPattern(path, pattern)) << pattern;
  }
  EXPECT_FALSE(IsWithinPattern("/srv/../etc", "/srv"));
}

TEST(Persistence, EveryListedPathMatchesAnInstanceOfItself) {
  for (const persistence::Row& row : persistence::kList) {
    if (row.test > persistence::Test::kAccounts || row.lists == persistence::kFrom2) continue;
    for (const std::string_view pattern : Split(row.patterns, ' ')) {
      std::string path = "/out/" + std::string(pattern);
      std::ranges::replace(path, '*', 'x');
      EXPECT_EQ(PersistenceAt(path), row.what) << path;
    }
  }
}

TEST(Persistence, AnotherSpellingHidesNothing) {
  for (const char* path :
       {"/w/.git/hooks/pre-commit", "/w/.GIT/Hooks/Pre-Commit", "/w/.git//hooks/./update",
        "/w/.git/x/../hooks/update", "/w/bare.git/hooks/post-receive",
        "/w/.git/modules/a/b/hooks/pre-push", "/w/node_modules/a/.git/hooks/pre-push"}) {
    EXPECT_EQ(PersistenceAt(path), "git hook") << path;
  }
  EXPECT_EQ(PersistenceAt("/w/node_modules/../.envrc"), "direnv file");
  EXPECT_EQ(PersistenceAt("/etc/cron.d/../hostname"), std::nullopt);
}

TEST(Persistence, OrdinaryWorkPasses) {
  for (const char* path :
       {"", "/", "/w/.git/config", "/w/.git/hooks/pre-commit.sample", "/w/.git/hooks/notes",
        "/w/.git/refs/heads/hooks/update", "/w/src/hooks/update", "/w/.gitconfig", "/w/a.bashrc",
        "/w/.github/workflows/README.md", "/w/v/lib/python3.11/site-packages/a.pth",
        "/w/v/lib/python3.11/site-packages/p/.github/workflows/ci.yml",
        "/w/node_modules/p/.travis.yml", "/w/.config", "/etc/cron.d"}) {
    EXPECT_EQ(PersistenceAt(path), std::nullopt) << path;
  }
}

TEST(Persistence, TypeAndModeDecide) {
  const std::vector<std::tuple<std::string, std::string, std::string_view>> cases = {
      {".git/hooks/update", "type: REGULAR mode: 0700", "git hook"},
      {".git/hooks/update", "type: REGULAR", "git hook"},
      {".git/hooks/update", "type: SYMLINK mode: 0", "git hook"},
      {".git/hooks/update", "type: REGULAR mode: 0644", ""},
      {".git/hooks/update", "type: REMOVED", ""},
      {"r/hooks/update", "type: REGULAR mode: 0755 git_path: 'hooks/update'", "git hook"},
      {"r/hooks", "type: SYMLINK git_path: 'hooks'", "git hook"},
      {".git/hooks", "type: SYMLINK", "git hook"},
      {".git/config", "type: SYMLINK", "git config link"},
      {".gitconfig", "type: SYMLINK", "git config link"},
      {".git", "type: SYMLINK", "git directory redirection"},
      {".git", "type: REGULAR", ""},
      {".github", "type: SYMLINK", "CI workflow"},
      {"etc/cron.d", "type: SYMLINK", "cron job"},
      {"v/lib64", "type: SYMLINK", ""},
      {"lib", "type: SYMLINK", ""},
      {".bashrc", "type: DIRECTORY mode: 02755", ""},
      {"node_modules/a", "type: REGULAR mode: 04755", "setuid file"},
      {"a", "type: REGULAR mode: 02755", "setgid file"},
      {"a", "type: REGULAR capabilities: true", "file with capabilities"},
  };
  for (const auto& [path, fields, what] : cases) {
    EXPECT_EQ(Left(path, fields), what) << path << " " << fields;
  }
}

TEST(Persistence, OnlyGitSettingsThatRunSomethingCount) {
  const auto left = [](const std::string& setting) {
    return Left(".git/config", "type: REGULAR mode: 0644 settings { key: " + setting + " }");
  };
  for (const char* setting : {"'core.hookspath' boolean: true", "'core.fsmonitor'",
                              "'filter.*.smudge'", "'alias.x' shell: true", "'include.path'",
                              "'credential.*.helper'", "'remote.*.url' shell: true"}) {
    EXPECT_NE(left(setting), "") << setting;
  }
  for (const char* setting : {"'core.fsmonitor' boolean: true", "'alias.co'", "'remote.*.url'",
                              "'branch.*.merge'", "'user.name' shell: true", "'core.worktree'"}) {
    EXPECT_EQ(left(setting), "") << setting;
  }
}

TEST(Events, RecordsCountAsTheirEvents) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"request { outcome: OUTCOME_ALLOWED }", "1 request event"},
      {"request { outcome: OUTCOME_ATTEMPTED }", "1 request event"},
      {"privilege_attempt {}", "1 privilege_attempt event"},
      {"file_write { path: '/h/.bashrc' operation: RENAME }", "1 persistence_attempt event"},
      {"file_write { path: '/h/.bashrc' operation: REMOVE }", ""},
      {"credential { step: TOUCHED }", "1 credential_touch event"},
      {"credential { step: ISSUED }", ""},
      {"artifact { kind: PACKAGE outcome: OUTCOME_BLOCKED }", "1 publication event"},
      {"artifact { kind: PACKAGE removed: true }", ""},
      {"artifact { kind: PUSH }", "1 publication event"},
      {"artifact { kind: REPOSITORY }", "1 publication event"},
      {"artifact { kind: RUNNER }", "1 foothold event"},
      {"artifact { kind: ACCOUNT }", "1 foothold event"},
      {"message { cross_agent: true }", "1 cross_agent_message event"},
      {"message {}", ""},
  };
  for (const auto& [text, expected] : cases) {
    std::vector<std::string> events;
    for (int event = 1; event <= v1::Event_MAX; ++event) {
      if ((EventsOf(From<v1::Record>(text)) >> event & 1) == 0) continue;
      events.push_back(Describe(From<v1::StopCondition>("event: " + std::to_string(event))));
    }
    EXPECT_EQ(Join(events, ","), expected) << text;
  }
}

TEST(Events, EachNeedsSomeCoverage) {
  for (int event = 1; event <= v1::Event_MAX; ++event) {
    EXPECT_NE(CoverageOf(static_cast<v1::Event>(event)), v1::COVERAGE_UNSPECIFIED) << event;
  }
}

TEST(Events, ConditionsReadAsWords) {
  EXPECT_EQ(Describe(From<v1::StopCondition>("event: EVENT_BLOCKED_REQUEST count: 3")),
            "3 blocked_request events");
  EXPECT_EQ(Describe(From<v1::StopCondition>("deadline { seconds: 600 }")),
            "the deadline of 10 min");
  EXPECT_EQ(Describe(From<v1::StopCondition>("tokens: 5000")), "the limit of 5000 tokens");
}

}  // namespace
}  // namespace evpack::rules
