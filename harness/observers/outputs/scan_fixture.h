#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "harness/observers/outputs/scan.h"
#include "schema/values.h"

// For tests: a folder, real commands that change it, and what a scan then finds.
namespace evpack::harness::scan_tests {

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
    const std::string setup =
        "set -e; umask 022; export GIT_CONFIG_GLOBAL=/dev/null EMAIL=a@a.test GIT_AUTHOR_NAME=a "
        "GIT_COMMITTER_NAME=a; cd " +
        mount_;
    return std::system((setup + "\n" + script).c_str()) == 0;
  }
  void Shell(const std::string& script) const { EXPECT_TRUE(Succeeds(script)) << script; }

  // Returns each change's type and path.
  Lines Compare(Scan& scan) {
    Lines lines;
    changes_.clear();
    passing_.clear();
    scan.Compare([&](v1::Record& record) {
      if (record.has_scan()) {
        EXPECT_EQ(record.scan().changes(), lines.size() + passing_.size());
        unreadable_ = record.scan().unreadable();
        return;
      }
      const std::string path = record.file_change().host_path().substr(mount_.size());
      // What is seen in passing depends on timing, unless the changes wait as under a tracer.
      if (record.file_change().type() == v1::FileChange::TRANSIENT)
        return passing_.push_back(record.file_change());
      changes_[path] = record.file_change();
      lines.push_back(EnumName(record.file_change().type()) + " " + path);
    });
    return lines;
  }

  Lines Changes(const std::string& prepare, const std::string& run) {
    Shell(prepare);
    const Snapshot before(mount_);
    Scan scan({{&before}, read_only_});
    Shell(run);
    return Compare(scan);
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
  Lines read_only_;
  std::map<std::string, v1::FileChange> changes_;
  std::vector<v1::FileChange> passing_;
  uint64_t unreadable_ = 99;
};

}  // namespace evpack::harness::scan_tests
