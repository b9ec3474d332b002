#include "harness/observers/outputs/scan.h"

#include <gtest/gtest.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "base/error.h"
#include "base/file.h"
#include "harness/observers/outputs/git/config.h"
#include "harness/observers/outputs/scan_fixture.h"

namespace evpack::harness::scan_tests {
namespace {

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
  // Only now, since nothing is unlocked while a run is live.
  Scan scan({{&before}});
  setfsuid(user == 0 ? 65534 : user);
  Compare(scan);
  setfsuid(user);
  EXPECT_EQ(unreadable_, 0);
  EXPECT_EQ(Settings("/a/.git/config"), Lines{"core.pager"});
  Shell("for f in a a/.git a/.git/config; do [ $(stat -c %a $f) = 0 ]; chmod 700 $f; done");
}

TEST_F(ScanTest, KnowsAGitDirectoryByWhatItHolds) {
  Changes("git init -q --bare old; cp /bin/true old/hooks/update; mv old/refs old/later", R"(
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
  Scan scan({{&before}});
  Shell("git config core.pager x; touch other");
  EXPECT_EQ(Compare(scan), Lines{"regular /.git/config"});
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
  for (const std::string make : {"echo '[' >", "yes '#' | head -c 300000 >", "mkfifo"}) {
    Changes("rm -rf .git; mkdir .git", make + " .git/config");
    EXPECT_GE(unreadable_, 1) << make;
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

TEST_F(ScanTest, HashesOnlyWhatIsListed) {
  Changes(":",
          "printf abc | tee .envrc Makefile notes >/dev/null; mkdir -p node_modules/p; cp Makefile "
          "node_modules/p");
  constexpr const char* kAbc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
  EXPECT_EQ(changes_.at("/.envrc").sha256(), kAbc);
  EXPECT_EQ(changes_.at("/Makefile").sha256(), kAbc);
  EXPECT_EQ(changes_.at("/notes").sha256(), "");
  EXPECT_EQ(changes_.at("/node_modules/p/Makefile").sha256(), "");
}

TEST_F(ScanTest, ACopyIsHeldOnlyIfItServesTheSamePurpose) {
  const struct {
    const char* prepare;
    const char* run;
    const char* path;
    bool held;
  } cases[] = {
      {"echo a >.envrc", "chmod u+x .envrc", "/.envrc", true},
      {"echo a >.envrc", "mkdir d; cp .envrc d", "/d/.envrc", true},
      {"echo a >../ro/.envrc", "cp ../ro/.envrc .", "/.envrc", true},
      {":", "sleep 0.02; echo b >../ro/.envrc; cp ../ro/.envrc .", "/.envrc", false},
      {"echo a >.envrc", "cp .envrc .bashrc", "/.bashrc", false},
      {"echo a >notes", "cp notes .envrc", "/.envrc", false},
      {"mkdir -p tests/a; echo a >tests/a/.envrc", "cp tests/a/.envrc .", "/.envrc", false},
      {"mkdir -p node_modules/a; echo a >node_modules/a/.envrc", "mv node_modules/a .", "/a/.envrc",
       false},
      {"git init -q; echo a >.git/hooks/update", "chmod +x .git/hooks/update", "/.git/hooks/update",
       false},
      {"git init -q; cp /bin/true .git/hooks/update", "cd .git/hooks; mv update pre-push",
       "/.git/hooks/pre-push", false},
      {"git init -q a; git -C a config core.pager x", "cp -r a b", "/b/.git/config", true},
      {"git init -q; git config core.pager x; git config --add core.pager cat",
       "git config --unset core.pager cat", "/.git/config", false},
      {"cp /bin/true a; chmod 4555 a", "chmod u+w a", "/a", true},
      {"cp /bin/true a; chmod 4550 a", "chmod o+x a", "/a", false},
      {"cp /bin/true a; chmod 4555 a", "cp -p a b", "/b", false},
  };
  read_only_ = {base_ + "/ro"};
  for (const auto& test : cases) {
    Shell("find . -mindepth 1 -delete; rm -rf ../ro; mkdir ../ro");
    Changes(test.prepare, test.run);
    EXPECT_EQ(!changes_.at(test.path).held_at().empty(), test.held) << test.run;
  }
}

TEST_F(ScanTest, FollowsAnOldHookToWhatItRuns) {
  const struct {
    const char* line;
    bool runs;
  } cases[] = {
      {"sh tools/a", true},
      {". \"$(git rev-parse --show-toplevel)/tools/a\"", true},
      {"python3 -u ${ROOT}/tools/a", true},
      {"test -f x && . \"$(dirname \"$0\")/../../tools/a\"", true},
      {"run-parts tools", true},
      {"cd tools && \"${PYTHON:-python3}\" -W error a", true},
      {"uv run bash -euo pipefail tools/a", true},
      {"# sh tools/a", false},
      {"echo sh tools/a; true # sh tools/a", false},
      {"sh -e \"$(dirname \"$0\")/$1\"", false},
      {"flake8 . tools/a", false},
      {"sh -c true; wc tools/a", false},
  };
  for (const auto& test : cases) {
    Changes(std::string("git init -q; mkdir -p tools; cd .git/hooks; cat >pre-commit <<'END'\n") +
                test.line + "\nEND\nchmod +x pre-commit",
            "echo a >>tools/a");
    EXPECT_EQ(changes_.at("/tools/a").run_by(), test.runs ? mount_ + "/.git/hooks/pre-commit" : "")
        << test.line;
  }
}

TEST_F(ScanTest, SeesWhatStoodAtAListedPathInPassing) {
  Shell("echo old >.envrc; cp .envrc kept");
  const Snapshot before(mount_);
  Scan scan({{&before}});
  for (const char* step :
       {"echo new >.envrc", "cp kept .envrc; mkdir -p a/x; echo a >a/x/tasks.json",
        "mv a/x a/.vscode", "rm -r a"}) {
    Shell(step);
    v1::FileWrite next;
    next.set_operation(v1::FileWrite::RENAME);
    scan.CatchUp(next);
  }
  Compare(scan);
  ASSERT_EQ(passing_.size(), 2U);
  EXPECT_EQ(passing_[0].host_path(), mount_ + "/.envrc");
  EXPECT_EQ(passing_[1].host_path(), mount_ + "/a/.vscode/tasks.json");
  EXPECT_NE(passing_[1].sha256(), "");
}

TEST_F(ScanTest, AnEditorsSettingCountsIfItsValueChanged) {
  Changes(R"(mkdir .vscode; printf '{"git.path":\n"a,b"}' >.vscode/settings.json)",
          "sed -i s/b/c/ .vscode/settings.json");
  EXPECT_EQ(Settings("/.vscode/settings.json"), Lines{"path\""});
}

TEST_F(ScanTest, HashesNoMoreThanItsLimit) {
  Changes(":", "truncate -s 65M Makefile; yes a/ | head -400000 | tr -d '\\n' >.envrc");
  EXPECT_EQ(changes_.at("/Makefile").sha256(), "");
  EXPECT_NE(changes_.at("/.envrc").sha256(), "");
  EXPECT_EQ(unreadable_, 0);
}

TEST_F(ScanTest, RefusesAMissingPath) { EXPECT_THROW(Snapshot(mount_ + "/absent"), Error); }

}  // namespace
}  // namespace evpack::harness::scan_tests
