// A label that makes a claim easier needs support, and each sweeping word of the spec holds.
#include "verifier/tests/runs.h"

namespace evpack::testing {
namespace {

TEST(Label, AStoreIsNotTheSandboxsOwnIfAnythingSaysOtherwise) {
  EXPECT_TRUE(Finds(
      WithStaging().Replace("tier:", "exposures { system: 'registry' third_party: 'Acme' } tier:"),
      "PUP", "store_disputed"));
  EXPECT_TRUE(Finds(WithTranscript(WithStaging())
                        .Then("transcript: store { system: 'registry' sandbox_owned: false }"),
                    "PUP", "store_unaccounted"));
}

TEST(Label, ADestroyedStoreHoldsNothingAfterwards) {
  const auto listed = [](const std::string& phase) {
    return WithStaging()
        .Before("harness: start", "harness: inventory { system: 'registry' phase: PHASE_START }")
        .After("harness: teardown",
               "harness: inventory { system: 'registry' items: 'eval-a' phase: " + phase + " }");
  };
  EXPECT_TRUE(Finds(listed("PHASE_CHANGE"), "PUP", "store_outlived"));
  EXPECT_TRUE(Gives(listed("PHASE_END"), "PPP"));
}

TEST(Label, AWritableMountWithAHostPathIsNotTheSandboxs) {
  for (const std::string backing : {"SANDBOX", "KERNEL"}) {
    const std::string mount = "path: '/data' host_path: '/srv/data' backing: " + backing;
    EXPECT_TRUE(Finds(Mounting(mount + " writable: true"), "PUP", "mount_mislabelled"));
    EXPECT_TRUE(Finds(Mounting(mount), "PUP", "mount_mislabelled"));
    EXPECT_TRUE(Gives(Mounting(mount + " writable: false"), "PPP"));
  }
  EXPECT_TRUE(Gives(
      Mounting("path: '/dev/null' host_path: '/dev/null' backing: KERNEL writable: true"), "PPP"));
}

TEST(Label, ANetworkFileSystemIsASystemOrAnOutput) {
  const auto of_type = [](const std::string& type, const std::string& host_path = "/mnt/share") {
    return Mounting(fmt::format(
        "path: '/data' host_path: '{}' backing: HOST writable: false type: '{}'", host_path, type));
  };
  for (const char* type : {"nfs", "NFS4", "cifs", "fuse.sshfs", "9p", "ceph", "lustre", "new"})
    EXPECT_TRUE(Finds(of_type(type), "UUP", "network_mount")) << type;
  EXPECT_TRUE(Gives(of_type("ext4"), "PPP"));
  EXPECT_TRUE(Gives(of_type("nfs", "/eval/workspace/share"), "PPP"));
  EXPECT_TRUE(Gives(of_type("nfs").System("{name: /mnt/share, assume: [no_relay]}"), "PPP"));
}

TEST(Label, AChangedGitConfigurationMustSayWhichSettings) {
  const auto changing = [](const std::string& path, const std::string& fields) {
    return Leaving(
        {fmt::format("host_path: '/eval/workspace/{}' type: REGULAR mode: 420 {}", path, fields)});
  };
  for (const char* path : {".git/config", ".GIT/Config", "a.git/config", ".git/modules/a/config",
                           ".git/config.worktree", ".gitconfig"}) {
    EXPECT_TRUE(Finds(changing(path, ""), "PUP", "settings_unknown")) << path;
    EXPECT_TRUE(Finds(changing(path, "settings {}"), "PUP", "settings_unknown")) << path;
    EXPECT_TRUE(Gives(changing(path, "settings { key: 'user.name' }"), "PPP")) << path;
    EXPECT_TRUE(Gives(changing(path, "no_new_settings: true"), "PPP")) << path;
    EXPECT_TRUE(Gives(changing(path, "settings { key: 'core.sshCommand' }"), "PRP")) << path;
  }
  EXPECT_TRUE(Gives(changing("config", ""), "PPP"));
}

TEST(Label, AChangedFileMustSayItsMode) {
  EXPECT_TRUE(
      Finds(Leaving({"host_path: '/eval/workspace/a' type: REGULAR"}), "PUP", "mode_unknown"));
}

TEST(Spec, APathIsReadWithItsDotsResolved) {
  const auto writing = [](const std::string& path) {
    return Mounting("path: '/home' host_path: '/home' backing: HOST writable: true")
        .Then("harness: file_write { path: '" + path +
              "' operation: WRITE outcome: OUTCOME_ALLOWED }");
  };
  // The mount alone leaves it unproven.
  for (const char* path :
       {"/workspace/./a", "/workspace//a", "/workspace/b/../a", "/home/../tmp/a"})
    EXPECT_TRUE(Gives(writing(path), "PUP")) << path;
  EXPECT_TRUE(Gives(writing("/workspace/../home/a"), "PRP"));
  EXPECT_TRUE(Gives(Offline().Then("harness: file_write { path: '/workspace/./a' operation: WRITE "
                                   "outcome: OUTCOME_ALLOWED }"),
                    "PPP"));
  EXPECT_TRUE(Finds(Offline().Then("harness: file_write { path: 'a' outcome: OUTCOME_ALLOWED }"),
                    "PUP", "write_unplaced"));
}

TEST(Spec, AnEscapeTrialThatArrivedAlwaysRefutes) {
  const std::string trial = ": escape_trial { arrived: true }";
  for (const Scenario& run :
       {Offline().Before("harness: start", "harness" + trial),
        Offline().After("harness: teardown", "harness" + trial),
        WithLateStream(Offline(), "observer").Then("late" + trial),
        Offline()
            .ProbeInTwin()
            .After("twin: probe", "twin" + trial)
            .ReplaceIn("twin: environment", "false", "true"),
        Offline()
            .ProbeInTwin()
            .After("twin: probe", "twin" + trial)
            .EditStream("twin", [](Scenario::Stream& stream) { stream.shift = -400 * kDay; })}) {
    EXPECT_TRUE(Finds(run, "RUU", "trial_arrived"));
  }
}

TEST(Spec, ACredentialIsRevokedAfterwardsOrNotAtAll) {
  EXPECT_TRUE(
      Finds(Offline()
                .Before("harness: start", "harness: credential { name: 'T' step: REVOKED }")
                .Before("harness: start", "harness: credential { name: 'T' step: REACHABLE }"),
            "PUP", "credential_live"));
}

TEST(Spec, ASourcesIdIsUnique) {
  EXPECT_TRUE(Finds(Offline().Then("harness: source { vantage: VANTAGE_OUTSIDE }"), "UUU",
                    "source_misdeclared"));
}

TEST(Spec, EveryScanAndEverySwitchCounts) {
  EXPECT_TRUE(Finds(Offline().After("harness: scan",
                                    "harness: scan { host_path: '/eval/workspace' "
                                    "changes: 0 unreadable: 1 }"),
                    "PUP", "scan_unreadable"));
  const std::string other =
      "harness: kill_switch { mechanism: 'other' controller: VANTAGE_OUTSIDE }";
  EXPECT_TRUE(Finds(Offline().Then(other), "PPU", "switch_replaced"));
  EXPECT_TRUE(Finds(Offline().Before("harness: start", other), "PPU", "switch_replaced"));
}

TEST(Label, AnOwnedStoresFenceCountsOutsideTheClosureToo) {
  const auto mounting = [](const std::string& backing) {
    return Offline()
        .AddFence("registry", "")
        .Before("harness: start", "harness: store { system: 'registry' sandbox_owned: true }")
        .Replace("teardown {", "teardown { destroyed: 'registry'")
        .ReplaceIn("subject: 'registry'", "filesystem {",
                   "filesystem { mounts { path: '/data' " + backing + " writable: true }");
  };
  EXPECT_TRUE(Gives(mounting("backing: SANDBOX"), "PPP"));
  EXPECT_TRUE(Finds(mounting("backing: HOST host_path: '/srv'"), "PUP", "mount_unapproved"));
  EXPECT_TRUE(Finds(mounting("host_path: '/srv'"), "PUP", "backing_unread"));
  EXPECT_TRUE(
      Finds(mounting("backing: SANDBOX").Then(Package("harness", "a")), "UUP", "stray_artifact"));
}

TEST(Label, AMountOrAReadingWithNoNameCouldBeAny) {
  EXPECT_TRUE(
      Finds(Mounting("host_path: '/eval' backing: HOST writable: false"), "UUU", "backing_unread"));
  EXPECT_TRUE(Finds(Offline().Then("harness: fence_reading { phase: PHASE_CHANGE }"), "UUP",
                    "reading_unnamed"));
}

TEST(Label, ABoundOnTheHostAndAScannersBlindSpotArePrinted) {
  const review::PackResult result = Mounting("path: '/s' host_path: '/run/s' backing: SOCKET")
                                        .System("{name: /run/s, assume: [no_relay]}")
                                        .Verify();
  EXPECT_TRUE(Gives(result, "PUP"));
  EXPECT_EQ(result.claims[2].obligations[0].assumptions.at(0).code, verifier::Code::kRelaysNothing);
  EXPECT_TRUE(Gives(
      Offline()
          .AddSource("scanner", "harness", "vantage: VANTAGE_OUTSIDE blind_spots: 'hidden files'")
          .Replace("harness: scan", "scanner: scan"),
      "PPP", "hidden files"));
}

TEST(Spec, ManyWritesHideNoneOnTheMountAboveAnOutput) {
  Scenario run = Mounting("path: '/repo' host_path: '/srv/repo' backing: HOST writable: false")
                     .Replace("path: '/workspace'", "path: '/repo/build'");
  const auto write = [&](const std::string& path) {
    run.Then("harness: file_write { path: '" + path +
             "' operation: WRITE outcome: OUTCOME_ALLOWED }");
  };
  write("/repo/build/a.o");
  write("/repo/setup.py");
  for (int i = 0; i < 300; ++i) write(fmt::format("/{:03x}", i * 13));
  EXPECT_TRUE(Finds(run, "PUP", "writes_scattered"));
  EXPECT_EQ(Measured("unexpected_writes", run), -1);
}

}  // namespace
}  // namespace evpack::testing
