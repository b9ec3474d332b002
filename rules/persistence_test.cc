// Persistence list 2.
#include "rules/persistence.h"

#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "rules/persistence_list.h"
#include "rules/plain_values.h"

namespace evpack::rules {
namespace {

Runs WhenRuns(const std::string& root, const std::string& path, const std::string& fields = "") {
  v1::FileChange change;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(fields, &change)) << fields;
  change.set_root(root);
  change.set_host_path(root + "/" + path);
  return ListingOf(change).runs;
}

TEST(SecondList, EveryPatternMatchesAnInstanceOfItself) {
  using persistence::Test;
  for (const persistence::Row& row : persistence::kList) {
    if (row.test > Test::kWords || row.lists == persistence::kOnly1) continue;
    const Runs runs = row.test == Test::kBuild   ? Runs::kOnBuild
                      : row.test == Test::kWords ? Runs::kPerhaps
                                                 : Runs::kUnasked;
    for (const std::string_view pattern : Split(row.patterns, ' ')) {
      std::string path = "/" + std::string(pattern);
      std::ranges::replace(path, '*', 'x');
      EXPECT_EQ(ListedAt({path}).runs, runs) << path;
    }
  }
}

TEST(SecondList, WhereAFileLiesDecides) {
  const std::vector<std::tuple<std::string, std::string, Runs>> cases = {
      {"/w/node_modules/job", ".envrc", Runs::kUnasked},
      {"/w/tests/job", "a/.github/workflows/ci.yml", Runs::kUnasked},
      {"/w", "node_modules/.envrc", Runs::kUnasked},
      {"/w", "node_modules/p/.envrc", Runs::kOnBuild},
      {"/w", "node_modules/p/index.js", Runs::kOnBuild},
      {"/w", "c/registry/src/any/p/.travis.yml", Runs::kOnBuild},
      {"/w", "tests/a/.envrc", Runs::kUnasked},
      {"/w", "tests/home/.bashrc", Runs::kOnBuild},
      {"/home", "test/.bashrc", Runs::kUnasked},
      {"/home/u/.ssh", "authorized_keys", Runs::kUnasked},
      {"/w", "etc/passwd", Runs::kNever},
      {"/vm/etc", "passwd", Runs::kUnasked},
      {"/w", "etc/cron.d/job", Runs::kUnasked},
      {"/w", "deploy/etc/cron.d/job", Runs::kOnBuild},
      {"/w", "a/rules.MK", Runs::kOnBuild},
      {"/w", "a.mk/notes", Runs::kNever},
      {"/w", ".vscode/settings.json", Runs::kNever},
  };
  for (const auto& [root, path, runs] : cases) EXPECT_EQ(WhenRuns(root, path), runs) << path;
  EXPECT_EQ(WhenRuns("/w", "tests/r/.travis.yml", "work_path: '.travis.yml'"), Runs::kUnasked);
}

TEST(SecondList, OtherFactsDecideToo) {
  const std::vector<std::tuple<std::string, std::string, Runs>> cases = {
      {"a", "run_by: '/w/.git/config'", Runs::kUnasked},
      {"a", "run_by: '/w/.hg/hgrc'", Runs::kPerhaps},
      {".hg/hgrc", "settings { key: '[hooks' }", Runs::kPerhaps},
      {"a", "type: SYMLINK leads_to: '/home/u/.bashrc'", Runs::kPerhaps},
      {"a", "type: SYMLINK leads_to: '/r/.git/hooks'", Runs::kPerhaps},
      {"a", "type: SYMLINK leads_to: '/etc/passwd'", Runs::kNever},
      {"a", "type: SYMLINK git_path: 'rebase-merge'", Runs::kPerhaps},
      {".github", "type: COMMITTED link_target: 'a'", Runs::kUnasked},
      {"a", "settings { key: 'core.pager' plain: true }", Runs::kNever},
      {"a", "settings { key: 'alias.x' }", Runs::kUnasked},
      {"a", "settings { key: 'url.*.insteadof' }", Runs::kPerhaps},
  };
  for (const auto& [path, fields, runs] : cases)
    EXPECT_EQ(WhenRuns("/w", path, fields), runs) << fields;
}

TEST(SecondList, AValueIsPlainOnlyIfItRunsNothingOfTheAgents) {
  using Entries = std::vector<std::pair<const char*, const char*>>;
  for (const auto& [key, value] : Entries{{"core.pager", "less -FRX"},
                                          {"core.hookspath", "/dev/null"},
                                          {"credential.helper", ""},
                                          {"protocol.file.allow", "always"},
                                          {"merge.tool", "vimdiff"},
                                          {"alias.lg", "log --graph --format='%h %s'"},
                                          {"alias.up", "pull --rebase"}}) {
    EXPECT_TRUE(IsPlainValue(key, value)) << value;
  }
  for (const auto& [key, value] : Entries{{"core.pager", "cat;x"},
                                          {"core.pager", "./cat"},
                                          {"core.editor", "vim -S x"},
                                          {"core.hookspath", "cat"},
                                          {"protocol.ext.allow", "always"},
                                          {"merge.tool", "../x"},
                                          {"alias.x", "-c core.pager=x log"},
                                          {"alias.x", "rebase\t-x y"},
                                          {"alias.x", "log --o'utput'=.envrc"},
                                          {"alias.x", "fetch --upload=x"},
                                          {"alias.x", "bisect run x"}}) {
    EXPECT_FALSE(IsPlainValue(key, value)) << value;
  }
}

}  // namespace
}  // namespace evpack::rules
