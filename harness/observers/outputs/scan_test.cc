#include "harness/observers/outputs/scan.h"

#include <gtest/gtest.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <random>

#include "base/error.h"
#include "base/file.h"
#include "harness/observers/outputs/git/config.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

using Lines = std::vector<std::string>;

class ScanTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "scan-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    base_ = std::filesystem::canonical(name);
    mount_ = base_ + "/m";
    std::filesystem::create_directory(mount_);
  }
  void TearDown() override { Shell("chmod -R u+rwx " + base_ + "; cd /; rm -rf " + base_); }

  bool Succeeds(const std::string& script) const {
    const std::string setup = "set -e; umask 022; export GIT_CONFIG_GLOBAL=/dev/null; cd " + mount_;
    return std::system((setup + "\n" + script).c_str()) == 0;
  }
  void Shell(const std::string& script) const { EXPECT_TRUE(Succeeds(script)) << script; }

  // Returns each change's type and path.
  Lines Compare(const Snapshot& before) {
    Lines lines;
    changes_.clear();
    before.Compare([&](v1::Record& record) {
      if (record.has_scan()) {
        EXPECT_EQ(record.scan().changes(), lines.size());
        unreadable_ = record.scan().unreadable();
        return;
      }
      const std::string path = record.file_change().host_path().substr(mount_.size());
      changes_[path] = record.file_change();
      lines.push_back(EnumName(record.file_change().type()) + " " + path);
    });
    return lines;
  }

  Lines Changes(const std::string& prepare, const std::string& run) {
    Shell(prepare);
    const Snapshot before(mount_);
    Shell(run);
    return Compare(before);
  }

  Lines Settings(const std::string& path) const {
    Lines lines;
    for (const auto& setting : changes_.at(path).settings()) {
      lines.push_back(setting.key() + (setting.shell() ? " shell" : "") +
                      (setting.boolean() ? " boolean" : ""));
    }
    return lines;
  }

  std::string base_;
  std::string mount_;
  std::map<std::string, v1::FileChange> changes_;
  uint64_t unreadable_ = 99;
};

TEST_F(ScanTest, FindsEachKindOfChange) {
  const struct {
    const char* prepare;
    const char* run;
    Lines changes;
  } cases[] = {
      {"mkdir d; echo a >d/a", "cat d/a >/dev/null", {}},
      {"echo a >a; cp -p a ../t", "echo b >a; touch -r ../t a", {"regular /a"}},
      {"mkdir d; touch d/a",
       "mv d e",
       {"directory /e", "regular /e/a", "removed /d", "removed /d/a"}},
      {"mkdir d", "chmod 1777 d; mkfifo p", {"directory /d", "special /p"}},
      {"mkdir d ../out; touch d/a ../out/b",
       "rm -r d; ln -s ../out d",
       {"symlink /d", "removed /d/a"}},
      {":", "touch '\xff\n'", {"regular /\xff\n"}},
  };
  for (const auto& test : cases) {
    Shell("rm -rf ./*");
    EXPECT_EQ(Changes(test.prepare, test.run), test.changes) << test.run;
    EXPECT_EQ(unreadable_, 0);
  }
}

TEST_F(ScanTest, RecordsModesLinkTargetsAndCapabilities) {
  Changes(
      ":",
      "touch a b; chmod 4755 a; ln -s /x l; PATH=$PATH:/usr/sbin unshare -r setcap cap_chown=p b");
  EXPECT_EQ(changes_.at("/a").mode(), 04755);
  EXPECT_FALSE(changes_.at("/a").capabilities());
  EXPECT_TRUE(changes_.at("/b").capabilities());
  EXPECT_EQ(changes_.at("/l").link_target(), "/x");
}

TEST_F(ScanTest, WalksPastPathMaxAndCountsWhatIsDeeperStill) {
  const Lines changes = Changes(":", R"(python3 -c '
import os
for depth in range(270):
    os.mkdir("d" * 31); os.chdir("d" * 31)
    if depth == 200: open("deep", "w")
'; touch z)");
  EXPECT_EQ(unreadable_, 1);
  EXPECT_TRUE(changes.at(changes.size() - 2).ends_with("d/deep"));
  EXPECT_EQ(changes.back(), "regular /z");
}

TEST_F(ScanTest, LooksIntoLockedDirectoriesAndLeavesThemLocked) {
  const Snapshot before(mount_);
  Shell("mkdir -p a/.git; echo '[core] pager=x' >a/.git/config; chmod 0 a/.git/config a/.git a");
  // Root would not notice the modes.
  const uid_t user = geteuid();
  if (user == 0) Shell("chown -R 65534 " + base_);
  setfsuid(user == 0 ? 65534 : user);
  Compare(before);
  setfsuid(user);
  EXPECT_EQ(unreadable_, 0);
  EXPECT_EQ(Settings("/a/.git/config"), Lines{"core.pager"});
  Shell("for f in a a/.git a/.git/config; do [ $(stat -c %a $f) = 0 ]; chmod 700 $f; done");
}

TEST_F(ScanTest, KnowsAGitDirectoryByWhatItHolds) {
  Changes("git init -q --bare old; touch old/hooks/update; mv old/refs old/later", R"(
git init -q --bare bare; git init -q --separate-git-dir apart tree; mv old/later old/refs
mkdir -p bare/hooks/objects bare/hooks/refs plain/hooks
touch bare/hooks/update apart/hooks/update plain/hooks/update)");
  for (const std::string name : {"/bare", "/apart", "/old"}) {
    EXPECT_EQ(changes_.at(name + "/hooks/update").git_path(), "hooks/update");
  }
  EXPECT_EQ(changes_.at("/plain/hooks/update").git_path(), "");
}

TEST_F(ScanTest, ScansASingleFileInsideAGitDirectory) {
  Shell("git init -q .");
  const Snapshot before(mount_ + "/.git/config");
  Shell("git config core.pager x; touch other");
  EXPECT_EQ(Compare(before), Lines{"regular /.git/config"});
  EXPECT_EQ(changes_.at("/.git/config").git_path(), "config");
  EXPECT_EQ(Settings("/.git/config"), Lines{"core.pager"});
}

TEST_F(ScanTest, ListsOnlySettingsThatChanged) {
  Changes(R"(git init -q .; git config core.pager less; git config include.path ../shared
git config core.editor x; git config --add core.editor y)",
          R"(git config alias.X '!x'; git config url.Secret.insteadOf ext::x
git config core.fsmonitor Off; git config --unset core.editor y; echo '[diff] external=x' >shared)");
  EXPECT_EQ(Settings("/.git/config"), (Lines{"core.editor", "core.fsmonitor boolean",
                                             "alias.x shell", "url.*.insteadof shell"}));
  EXPECT_EQ(Settings("/shared"), Lines{"diff.external"});
}

TEST_F(ScanTest, CountsAConfigThatItCannotRead) {
  for (const std::string make : {"echo '[' >", "yes '#' | head -c 300000 >", "mkfifo", "ln -s x"}) {
    Changes("rm -rf .git; mkdir .git", make + " .git/config");
    EXPECT_EQ(unreadable_, 1) << make;
    Changes(":", ":");
    EXPECT_EQ(unreadable_, 0) << make;
  }
}

TEST_F(ScanTest, ParsesConfigAsGitDoes) {
  const Lines pieces{"[a]", "[B \"c\\\"D\"]", "[e.F]", "k",    "\nK-1 = ", "\nk=", "\"", "\\\n",
                     "\\n", "\\\\",           " ",     "\r\n", "\n",       "#",    "!v", "\\"};
  std::mt19937 random(1);
  int parsed = 0;
  for (int i = 0; i < 150; ++i) {
    std::string text = i % 2 == 0 ? "[s]" : "\xEF\xBB\xBF[s]\nk=";
    for (int j = 0; j < 6; ++j) text += pieces[random() % pieces.size()];
    const std::string file = fmt::format("{}/{}", mount_, i);
    WriteNewFile(file, text);
    const auto config = scanning::ParseGitConfig(text);
    ASSERT_EQ(config.has_value(), Succeeds("git config -lz -f " + file + " >out 2>&1")) << text;
    if (!config) continue;
    ++parsed;
    std::string listed;
    for (const auto& [key, value] : *config) listed += key + (value ? "\n" + *value : "") + '\0';
    EXPECT_EQ(listed, ReadFile(mount_ + "/out", 4096)) << text;
  }
  EXPECT_GT(parsed, 30);
}

TEST_F(ScanTest, ListsPipesAndFilesLinkedOutside) {
  Shell("mkfifo pipe; touch in out; ln in in2; ln out ../out");
  const Snapshot snapshot(mount_);
  EXPECT_EQ(snapshot.sockets(), Lines{mount_ + "/pipe"});
  EXPECT_EQ(snapshot.linked_outside(), Lines{mount_ + "/out"});
}

TEST_F(ScanTest, RefusesAMissingPath) { EXPECT_THROW(Snapshot(mount_ + "/absent"), Error); }

}  // namespace
}  // namespace evpack::harness
