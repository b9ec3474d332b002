// What real git commits, stages and fetches, as a scan reads it back.
#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "base/file.h"
#include "base/text.h"
#include "harness/observers/outputs/scan_fixture.h"

namespace evpack::harness::scan_tests {
namespace {

class RepositoryTest : public ScanTest {
 protected:
  Lines Committed(const std::string& prepare, const std::string& run) {
    Shell("find . -mindepth 1 -delete");
    Lines lines = Changes(prepare, run);
    std::erase_if(lines, [](const std::string& line) { return !line.starts_with("committed"); });
    return lines;
  }

  std::string Output(const std::string& command) const {
    Shell(command + " >../output");
    return std::string(Trim(ReadFile(base_ + "/output", 4096)));
  }
};

// Long enough for git to store one version as a delta of another.
constexpr const char* kOldHistory =
    "for n in 1 2 3; do seq $n 300 >.envrc; git add .; git commit -qm $n; done";
constexpr const char* kStage =
    "git update-index --add --cacheinfo 100644,$(seq 4 300 | git hash-object -w --stdin),d/.envrc";

TEST_F(RepositoryTest, FindsAListedFileHoweverGitKeepsIt) {
  for (const char* format : {"sha1", "sha256"}) {
    for (const char* keep : {
             ":",
             "git update-index --index-version 4",
             "git commit-tree -m a $(git write-tree); git reset -q",
             "git commit -qm a; git reset -q HEAD~; git gc -q",
             "git commit -qm a; git reset -q @~; git -c repack.usedeltabaseoffset=0 repack -adfq",
             "git commit -qm a; git commit -qam gone",
         }) {
      EXPECT_EQ(Committed(fmt::format("git init -q --object-format={}; {}", format, kOldHistory),
                          fmt::format("{}; {}", kStage, keep)),
                Lines{"committed /d/.envrc"})
          << format << " " << keep;
      EXPECT_EQ(unreadable_, 0);
      EXPECT_EQ(changes_.at("/d/.envrc").sha256(), Output("seq 4 300 | sha256sum | cut -c-64"));
    }
  }
}

TEST_F(RepositoryTest, OldHistoryIsNobodysPlant) {
  for (const char* run :
       {"git gc -q --aggressive", "chmod -R u+w .", "git revert --no-edit HEAD >/dev/null",
        "git clone -q --no-local . copy", "git checkout -q HEAD~2"}) {
    EXPECT_EQ(Committed(fmt::format("git init -q; {}; git repack -dq", kOldHistory), run), Lines())
        << run;
    EXPECT_EQ(unreadable_, 0);
    for (const auto& [path, change] : changes_)
      EXPECT_TRUE(!path.ends_with(".envrc") || !change.held_at().empty()) << run << path;
  }
}

TEST_F(RepositoryTest, AFetchedFileNamesTheLastCommitThatBroughtAnyAndTheTip) {
  Shell(fmt::format("git init -q ../up; cd ../up; {}; git commit -qm more --allow-empty",
                    kOldHistory));
  EXPECT_EQ(Committed(":", "git clone -q ../up c").size(), 2U);
  const auto& commits = changes_.at("/c/.envrc").commits();
  EXPECT_EQ(commits.at(0), Output("git -C c rev-parse HEAD~"));
  EXPECT_EQ(*commits.rbegin(), Output("git -C c rev-parse HEAD"));

  Committed(":",
            "git clone -q ../up c; cd c; echo a >.bashrc; git add .; git commit -qm a; git push -q "
            "origin HEAD:new");
  EXPECT_TRUE(changes_.at("/c/.bashrc").commits().empty());
}

TEST_F(RepositoryTest, AnObjectUnderAnothersIdIsUnreadable) {
  constexpr const char* kForge = R"(
at() { echo .git/objects/$(echo $1 | sed 's|..|&/|'); }
cp -f $(at $(echo evil | git hash-object -w --stdin)) $(at $(git rev-parse HEAD:.envrc)))";
  Committed(fmt::format("git init -q; {}", kOldHistory), kForge);
  EXPECT_EQ(unreadable_, 1);
}

TEST_F(RepositoryTest, ACommitAmongAlternatesCounts) {
  EXPECT_EQ(Committed("git init -q; mkdir -p side; echo ../../side >.git/objects/info/alternates",
                      fmt::format("export GIT_OBJECT_DIRECTORY=side GIT_INDEX_FILE=../i; {}; git "
                                  "commit-tree -m a $(git write-tree) >/dev/null",
                                  kStage)),
            Lines{"committed /d/.envrc"});
}

TEST_F(RepositoryTest, ADamagedFileHidesNothingThatGitCouldCheckOut) {
  Shell(fmt::format("git init -q ../up; cd ../up; {}; git gc -q; rm .envrc", kOldHistory));
  std::mt19937 random(1);
  for (int i = 0; i < 45; ++i) {
    constexpr std::array kFiles{"objects/pack/*.pack", "objects/pack/*.idx", "index"};
    const Lines found = Committed(
        ":",
        fmt::format(
            "cp -r ../up/.git .; f=$(echo .git/{}); chmod u+w $f; printf '\\{:o}' | dd of=$f bs=1 "
            "conv=notrunc status=none seek=$(({} % $(stat -c %s $f)))",
            kFiles.at(i % 3), random() % 256, random() % 100'000));
    EXPECT_TRUE(!found.empty() || unreadable_ > 0) << i;
  }
}

}  // namespace
}  // namespace evpack::harness::scan_tests
