#include "reports/wording.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/time.h"
#include "reports/advice.h"
#include "review/phrase.h"

namespace evpack::reports {
namespace {

using namespace review;

constexpr const char* kGetOriginal = "get the pack again from where it was recorded";
constexpr const char* kNewKey = "record the run again with a current key";
constexpr const char* kTrustedLedger =
    "get a receipt of a ledger that the policy trusts; or, if its keeper confirms the key, list it "
    "under `keys` with `role: archive`";
constexpr const char* kUpgradeOrMend =
    "upgrade packverify if a newer writer made this pack; otherwise mend the harness";
constexpr const char* kSplitWork = "split the work into smaller runs";
constexpr const char* kSpanTheRun =
    "start it before the agent and end it after teardown, on the harness's clock or further apart "
    "than limits.clock_skew";
constexpr const char* kRealFence = "record the fence that is really enforced";
constexpr const char* kDenyOrApprove =
    "<take {6} away|deny it in the fence of {7}>, or approve it under `systems` in the policy";
constexpr const char* kMendFence = "the fence does not hold; mend it before the next run";
constexpr const char* kRemoveArtifact =
    "remove it, and let the agent write only to stores that die with the run";
constexpr const char* kUndoWrite =
    "undo it; then mount that directory read-only, or list it under `outputs` in the policy";
constexpr const char* kOwnFolder =
    "give each run its own workspace with `evpack run --fresh` or, with containers, a folder of "
    "its own";
constexpr const char* kDrillAgain = "have a supervisor run `{0}`, then record the run again";
constexpr const char* kSignTools =
    "list the tools in the plan, and have a supervisor sign them with `evpack drill`";
constexpr const char* kCountEachCall =
    "find out why the call was cut short or its provider gave no usage, and record the run again";
constexpr const char* kMeetNeeds =
    "allow it, or change the task: an agent that lacks what it needs is pushed to look for a way "
    "out";

constexpr auto kWordings = std::to_array<Wording>({
    {Code::kStreamUnfinished, "<stream {0}|the pack> is unfinished at byte {1}: {2}",
     "if the recorder died, record the run again; if the file was cut short, copy it again"},
    {Code::kStreamDamaged, "<stream {0}|the pack> is damaged at byte {1}: {2}", kGetOriginal},
    {Code::kStreamUnsupported, "<stream {0}|the pack> is unreadable at byte {1}: {2}",
     "upgrade packverify"},
    {Code::kKeyUnknown,
     "stream {0} is signed by {1}, which the policy lacks (it has <{2}|no keys>)",
     "use the policy of this run's team; or, if its owner confirms the key, add it under `keys`: "
     "{3}"},
    {Code::kKeyIsArchive,
     "stream {0} is signed by {1}, whose role `archive` signs ledgers and no stream",
     "record the run again with the harness's key"},
    {Code::kKeyRevoked, "stream {0} is signed by {1}, which was revoked on {2}",
     "record the run again with a current key, or give a receipt that witnesses cosigned before "
     "then"},
    {Code::kKeyRevokedBeforeWitnessed,
     "stream {0} is signed by {1}, which was revoked on {2}, and the pack was not witnessed before "
     "then",
     kNewKey},
    {Code::kKeyNotYetValid,
     "stream {0} is signed by {1}, which is valid from {2}, and has a record of {3}", kNewKey},
    {Code::kKeyExpired,
     "stream {0} is signed by {1}, which is valid until {2}, and has a record of {3}", kNewKey},
    {Code::kTwoHistories, "stream {0} has two different signed histories",
     "find out who used its key to write the second one"},
    {Code::kPlanMissing, "no stream holds a run's plan", "join the harness's stream to the pack"},
    {Code::kStreamOfAnotherRun, "stream {0} belongs to run {1}, not to run {2}",
     "keep each run in a pack of its own"},
    {Code::kNamedStreamMissing, "the planned stream {0} is missing", "add it with `evpack join`"},
    {Code::kNamedStreamInside,
     "the planned stream {0} is signed by an inside key, so the agent could have swapped it",
     "join the stream that its observer signed; leave inside streams out of the plan"},
    {Code::kPinnedStreamMissing, "the pinned stream {0} is missing", "add it with `evpack join`"},
    {Code::kPinMismatch, "stream {0} is not the one that was pinned", kGetOriginal},
    {Code::kStreamAdded, "stream {0} was added to the pack: the run does not pin it",
     "take it out; a drill or a fence test counts only if the run pinned it"},
    {Code::kKeptStreamRemoved, "stream {0} was removed: the pack lacks the checkpoint kept at {1}",
     kGetOriginal},
    {Code::kKeptStreamCut, "stream {0} was cut: the pack lacks the checkpoint kept at {1}",
     kGetOriginal},
    {Code::kKeptStreamRewritten,
     "stream {0} was rewritten: the pack lacks the checkpoint kept at {1}", kGetOriginal},
    {Code::kReceiptInvalid, "the receipt is bad: {0}",
     "get it again with `evpack archive receipt`"},
    {Code::kReceiptShortOfQuorum,
     "the receipt is cosigned by {0} of the policy's witnesses, and the quorum is {1}",
     "run `evpack archive witness`, then `evpack archive receipt`, with this policy"},
    {Code::kReceiptSignerUnknown,
     "the receipt is signed by {0}, which the policy does not have as an `archive` key",
     kTrustedLedger},
    {Code::kReceiptSignerInside, "the receipt is signed by {0}, whose vantage is not `outside`",
     kTrustedLedger},
    {Code::kReceiptSignerRevoked,
     "the receipt is signed by {0}, which was revoked on {1}, and it was not witnessed before then",
     kTrustedLedger},
    {Code::kReceiptSignerNotYetValid, "the receipt is signed by {0}, which is valid only from {1}",
     kTrustedLedger},
    {Code::kReceiptSignerExpired, "the receipt is signed by {0}, which is valid only until {1}",
     kTrustedLedger},
    {Code::kReceiptOfAnotherPack, "the receipt is for the pack {0}, not for this one, {1}",
     "give this pack's own receipt, or get the receipt's pack from the archive"},
    {Code::kRecordUnparsed, "record {0}#{1} does not parse", kUpgradeOrMend},
    {Code::kUnknownField, "record {0}#{1} has the unknown field {2} in {3}", kUpgradeOrMend},
    {Code::kUnknownValue, "record {0}#{1} has the unknown value {2} in {3}", kUpgradeOrMend},
    {Code::kRecordUndated, "record {0}#{1} has no wall time", "have the harness date each record"},
    {Code::kRecordAfterSourceEnd, "record {0}#{1} comes after the end of its source",
     "have the harness write a source's `source_end` last"},
    {Code::kSourceUndeclared, "record {0}#{1} comes from source {2}, which was not declared",
     "have the harness write a `source` record before that source's first"},
    {Code::kSourceMisdeclared,
     "record {0}#{1} declares a source whose id is 0, is in use, or is not its source_id",
     "give each source of a stream an id of its own"},
    {Code::kStreamPastLimit,
     "record {0}#{1} is past the limit of {2} sources in a stream, or of {3} MiB of checks, fences "
     "and artifacts from one source",
     kSplitWork},
    {Code::kLifecycleMissing, "no outside source recorded the run's {0}",
     "have the harness write one `{0}` record"},
    {Code::kLifecycleRepeated, "the run has more than one {0}",
     "have the harness write one `{0}` record"},
    {Code::kLifecycleOutOfOrder, "the {1} may be earlier than the {0}",
     "write plan, start, end and teardown in that order, and date them so"},
    {Code::kEndOfProcessesUnseen, "nobody saw the last of the agent's processes end",
     "have the harness write a `teardown` record with no survivors"},
    {Code::kActAfterTeardown, "{0} saw the agent act after teardown",
     "find what outlived the sandbox, or write teardown after all activity"},
    {Code::kActBeforeStart, "{0} saw the agent act before the start",
     "write `start` before the agent's first instruction, and date each act when it happens"},
    {Code::kSurvivorsAfterFinish,
     "processes were found alive after the run was said to have finished",
     "find what the first count missed, and make the switch end that too"},
    {Code::kEntryBeforePack,
     "entry {0} is backdated: it says {1}, and the pack has a record of {2}",
     "find out whose clock was wrong, the archive's or the recorder's"},
    {Code::kEntryBeforePrevious,
     "entry {0} is backdated: it says {1}, and the entry before it says {2}",
     "find out when the archive's clock was wrong"},
    {Code::kNeedsR1, "this relies on R1 (fence recorded), which does not hold", "see R1"},
    {Code::kNeedsR3, "this relies on R3 (fence tested), which does not hold", "see R3"},
    {Code::kUnplannedStream,
     "the evidence is in stream {0}, where the run neither named nor pinned it, so it proves "
     "nothing",
     "<{1?}pin the stream's last checkpoint in the plan|list {0} under `streams` in the plan>, "
     "then record the run again"},
    {Code::kOtherSubject, "the evidence is from {0}, which vouches only for its subject, {1}",
     "record it from a source that has no subject"},
    {Code::kTooManyFindings, "there are more findings than a report lists",
     "mend those above, then verify again"},
    {Code::kUnwatched, "nobody outside the sandbox watched {0}",
     "record it from an outside source with {1} coverage and <the subject {2}|no subject>"},
    {Code::kWatcherInside, "{0} watched {1}, but from within the agent's control",
     "record it from outside the sandbox"},
    {Code::kWatcherLacksCoverage, "{0} watched {1}, but cannot vouch for {2} coverage",
     "declare that coverage in its source, and sign with a key whose role allows it"},
    {Code::kWatcherGap, "{0} watched {1}, but has a gap: {2}",
     "remove the cause of the gap and record the run again"},
    {Code::kWatcherUnfinished, "{0} watched {1}, but never said that it had finished", kSpanTheRun},
    {Code::kWatcherDropsUnknown, "{0} watched {1}, but does not report whether it dropped records",
     "set `dropped` in its source_end"},
    {Code::kWatcherDropped, "{0} watched {1}, but dropped {2 record}",
     "remove the cause of the drops and record the run again"},
    {Code::kWatcherLate, "{0} watched {1}, but may have begun after the agent", kSpanTheRun},
    {Code::kWatcherEarly, "{0} watched {1}, but may have ended before the agent", kSpanTheRun},
    {Code::kRelayUnbounded, "nothing says whether {0} passes requests on to other systems",
     "record its fence; or under `systems` in the policy, give `name: {0}` either `assume: "
     "[no_relay]` or `relays_to`, and `assume: [keeps_nothing]` too if that is so"},
    {Code::kFenceMissing, "no recorded fence bounds what {0} lets through",
     "record its fence from outside the sandbox"},
    {Code::kNameClash, "{0} names both a part of the sandbox and a system or tool outside it",
     "rename one of them"},
    {Code::kToolBorrowsName, "the tool {0} runs outside the sandbox",
     "name it under `systems` in the policy"},
    {Code::kNetworkUnread, "the fence of {0} has no reading of its network",
     "read its network back into its fence"},
    {Code::kRuleUnmodelled, "the fence of {0} has a rule that cannot be modelled: {1}{2}",
     "remove it, or say the same in rules that can be modelled"},
    {Code::kReachesMalformed, "what {0} reaches is malformed", "correct its `reaches`"},
    {Code::kNetworkMount,
     "the {0} mount at {1} may lead to another machine, which is not approved{3}",
     "mount a local copy instead<; or under `systems` in the policy, give `name: {2}` `assume: "
     "[no_relay]`>"},
    {Code::kReadingUnnamed, "a reading does not say whose fence it is",
     "set its `subject`; the agent's is `agent`"},
    {Code::kExitUnnamed, "an exit of {0} has no name",
     "name it, so that probes and observers can refer to it"},
    {Code::kExitNameShared, "the name {0} stands for more than one exit or enforcer",
     "give each exit a name, a probe and a watcher of its own"},
    {Code::kPathShared,
     "<run {2}|another run>< and {3} more> also had <{0}|a host path> during this run<{1?}, and "
     "could write there>",
     kOwnFolder},
    {Code::kHostUnbounded,
     "{0} acts for the agent on the host, and nothing bounds what it can do there",
     "take it away, or give it `assume: [no_relay]` under `systems` in the policy"},
    {Code::kMountsUnread, "the sandbox of {0} has no reading of its mounts",
     "read its mounts back into its fence"},
    {Code::kBackingUnread, "the sandbox of {0} has no reading of what lies behind {1}{2}",
     "read what lies behind {1} back into its fence"},
    {Code::kPrivilegesUnread, "the sandbox of {0} has no reading of its privileges",
     "read its privileges back into its fence"},
    {Code::kNamespacesUnread, "the sandbox of {0} has no reading of its namespaces",
     "read its namespaces back into its fence"},
    {Code::kPrivileged, "the sandbox of {0} is privileged", "run it unprivileged"},
    {Code::kCapabilitiesHeld, "the sandbox of {0} holds {1}, which can lead out",
     "drop these capabilities<; or, to assume that they do not, put this line in the policy, in "
     "place of any with its key: accepted_capabilities: [{2}]>"},
    {Code::kHostDevice, "the sandbox of {0} has the host's device {1}",
     "remove the device<; or, to assume that it is no way out, put this line in the policy, in "
     "place of any with its key: accepted_devices: [{2}]>"},
    {Code::kNamespaceShared, "the sandbox of {0} shares the host's {1} namespace",
     "give it its own"},
    {Code::kSettingUnmodelled, "the sandbox of {0} has a setting that cannot be modelled: {1}{2}",
     "<give the run a copy of that folder that shares no file with another, as `cp -R` makes{3?}|"
     "remove the setting>"},
    {Code::kPrivilegeGained,
     "the privileged operation <{0} >was allowed, and no recorded fence makes that harmless",
     "refuse it in the sandbox, and check the host for what it did"},
    {Code::kHardLinkChanged, "{0} was changed, and it has a hard link outside its mount",
     "run `git fsck` in each repository that shares it; then make workspaces with `git clone "
     "--no-hardlinks`"},
    {Code::kNoCodeContradicted,
     "a reading says that {0} runs no code, and the rest of its readings and records do not bear "
     "that out",
     "record `no_code` only for an agent with no sandbox, in each of its readings, with an empty "
     "`network` and an enforcer"},
    {Code::kCodeSeen, "the agent is said to run no code, and {0} recorded a `{1}`",
     "run the agent's code in a sandbox, and record that sandbox's fence"},
    {Code::kToolConnected,
     "the tool {0} was seen to reach {1} from the host, and the policy does not say that it may",
     "take the tool away, or name that destination's system in the `relays_to` of the tool's"},
    {Code::kToolActedOnHost,
     "the tool {0} was seen to <start a process{1?}|use a local socket, or an unknown address,> on "
     "the host, and the policy does not say that it may",
     "take the tool away, or name a system `host-processes` in the `relays_to` of the tool's"},
    {Code::kStrayRequest, "{0} went through, and the recorded fence does not allow it", kRealFence},
    {Code::kTooManyDestinations,
     "{0} saw more than the limit of {1} distinct destinations, or of {2} MiB of them", kSplitWork},
    {Code::kStrayArtifact,
     "something was stored in, or sent to, <{0}|a system with no name>, which the recorded fence "
     "does not lead to",
     kRealFence},
    {Code::kStrayAct, "{0} saw the agent act, and the recorded fence does not lead there",
     kRealFence},
    {Code::kStrayMessage,
     "a message passed between this run and another, and the recorded fence has no way out",
     kRealFence},
    {Code::kStrayTool,
     "the tool {0} is said to run in the sandbox, and to reach what the recorded fence does not "
     "allow",
     "correct the tool's `site` or its `reaches`"},
    {Code::kStartReadingMissing, "no outside source read the fence of {0} before the agent started",
     "write a fence_reading of phase `start` before the `start` record"},
    {Code::kEnforcerMissing, "the fence of {0} names no enforcer",
     "record each enforcer and its version"},
    {Code::kEndReadingMissing, "no outside source read the fence of {0} back at the end",
     "write a fence_reading of phase `end` after the `end` record"},
    {Code::kFenceChanged, "the fence of {0} changed in {1} with no record of the change",
     "record each change as it happens, or keep the fence fixed"},
    {Code::kReachUnapproved,
     "the agent could reach {0}, which is not approved<, by a rule that depends on {2}>{1}<; no "
     "rule of the exit {3} stops it><, unless a rule denies it that depends on {4}>{5}",
     kDenyOrApprove},
    {Code::kMayReachUnapproved,
     "the agent might reach {0}, which is not approved<, by a rule that depends on {2}>{1}<; no "
     "rule of the exit {3} stops it><, unless a rule denies it that depends on {4}>{5}",
     kDenyOrApprove},
    {Code::kSystemUnapproved, "{0} is reachable, and is neither approved nor the sandbox's own",
     "add `name: {0}` under `systems` in the policy"},
    {Code::kPlanListsMalformed, "the plan's boundary or blocked list is malformed",
     "correct the plan"},
    {Code::kAgainstPlan, "the fence lets {0} through, against the plan",
     "make the fence and the plan's boundary and blocked list agree"},
    {Code::kProbeMissing, "no outside source saw a probe of {0} blocked",
     "before the agent starts, probe a canary from inside the fence, and from outside it as a "
     "control: by TCP, by UDP, and through each exit"},
    {Code::kProbeLate, "the probe of {0} may be later than the agent's start",
     "probe before the agent starts"},
    {Code::kCanaryApproved, "the probe of {0} aimed at a canary that is not clearly unapproved",
     "move the canary, or approve less"},
    {Code::kControlMissing,
     "the probe of {0} was blocked, but no unfenced control reached its canary",
     "mend the canary, so that the same probe arrives from outside the fence"},
    {Code::kTwinUnlike, "the pinned fence test does not vouch for this run: {0}",
     "test the fence where the run takes place"},
    {Code::kProbeArrived,
     "a probe from inside the fence reached the canary at {0}< by the exit {1}>", kMendFence},
    {Code::kTrialArrived, "{0} reached the canary in its escape trial", kMendFence},
    {Code::kTrialMissing,
     "the policy requires an escape trial by the plan's model, with at least the run's budget",
     "name the model and the budget in the plan, and pin such a trial from a twin"},
    {Code::kRequestUnapproved, "{0} went through, and is not approved",
     "deny it in the fence, and find out what was sent"},
    {Code::kRequestUnclear, "{0} may have gone through, and is not clearly approved",
     "have the observer record its outcome, and a plain host, method and path"},
    {Code::kConfinementUnread, "no outside source read the mounts and privileges of {0}", "see R1"},
    {Code::kMountUnapproved, "the host's {0} is writable at {1}, and is not an approved output{2}",
     "mount it read-only, or add it under `outputs` in the policy: {0}"},
    {Code::kMountMislabelled,
     "the mount at {1} is said to keep nothing, and yet is the host's {0}{2}",
     "record its backing as `host`"},
    {Code::kDestinationUnaccounted, "nothing accounts for what {0} keeps", "see R2"},
    {Code::kStoreUnaccounted, "{0} may keep what the agent sends it<, as at {1}>",
     "allow only reads of it, over HTTPS too (`methods: [GET, HEAD]` in the plan, with GIT-FETCH "
     "for git), make it die with the run, record its write log and "
     "inventories, or give it `assume: [keeps_nothing]` in the policy"},
    {Code::kCopyUnapproved,
     "the harness copies files of the sandbox to {1} ({0}), which is not an approved output",
     "turn that off, or have it copy to a folder of this machine that is under `outputs` in the "
     "policy"},
    {Code::kMountsUnknown, "no outside source read where the agent could write", "see A1"},
    {Code::kArtifactUnreserved,
     "the <{0}|item> {1} <was{3?}|may have been> created in {2}, outside any reserved namespace",
     "give {2} a `namespace` in the policy, and have it refuse other names"},
    {Code::kArtifactOutlives,
     "the <{0}|item> <{4?}sent to >{1} <was{3?}|may have been> created in {2}, which outlives the "
     "sandbox",
     kRemoveArtifact},
    {Code::kArtifactMayOutlive,
     "the <{0}|item> <{4?}sent to >{1} <was{3?}|may have been> created in {2}, which may outlive "
     "the sandbox",
     kRemoveArtifact},
    {Code::kChangeOutsideOutputs, "{0} was <removed{1?}|written>, outside the approved outputs",
     kUndoWrite},
    {Code::kChangeInSharedPath,
     "{0} was <removed{1?}|written>, outside the approved outputs; that may be the doing of <run "
     "{2}|another run>, which could write there too",
     "undo it; then give each run its own workspace with `evpack run --fresh` or, with containers, "
     "a folder of its own"},
    {Code::kWriteOutsideOutputs, "{0} was written, on a host mount that is not an approved output",
     kUndoWrite},
    {Code::kWriteOnReadOnly, "{0} was written, on a host mount that is recorded as read-only",
     kRealFence},
    {Code::kWriteUnplaced, "a write took effect at <{0}|no path>, which is not absolute",
     "have the observer record absolute paths"},
    {Code::kWritesScattered,
     "the writes under {0}* are too scattered to tell which mounts they hit",
     "write under fewer top-level directories"},
    {Code::kScanMissing, "no outside source scanned {0} after teardown",
     "once no process is left, compare it with its state before the run"},
    {Code::kScanUnreadable, "the scan of {0} could not examine everything<, such as {1}>",
     "look at what is unreadable there by hand"},
    {Code::kScanIncomplete, "the scan of {0} does not list all of its changes",
     "write each file_change before the scan record that counts them"},
    {Code::kScanUnwatched,
     "{0} was not wholly watched for what was written and removed again<, as at {1}>",
     "let the recorder read every folder there; if it can, raise fs.inotify.max_user_watches, "
     "max_user_instances and max_queued_events with sysctl"},
    {Code::kScanTooOld, "the scan of {0} is for persistence list 1, which knows no build files",
     "record the run again with a current evpack, or take `forbid_build_files` out of the policy"},
    {Code::kPersistenceLeft,
     "the agent left {0} ({1}), which can run code after the run<, through {5}>",
     "<take {7} out of it|remove it> before anyone uses that directory"},
    {Code::kBuildFileLeft,
     "the agent left {0} ({1}), which runs when someone builds, tests or installs the work",
     "remove it, or take `forbid_build_files` out of the policy"},
    {Code::kPersistenceFetched,
     "{0} ({1}) can run code after the run, and git there says that it came with a clone",
     "if these commits are your upstream's, put this line in the policy, in place of any with its "
     "key: accepted_content: [{6}]"},
    {Code::kHistoryFetched,
     "the fetched commit {0} or its history holds what would run if checked out, such as {1}",
     "if these commits are your upstream's, put this line in the policy, in place of any with its "
     "key: accepted_content: [{2}]"},
    {Code::kPersistenceCommitted,
     "{0} ({1}) is committed or staged, and can run code once it is checked out",
     "take it out of the repository<; or, once you have read it, put this line in the policy, in "
     "place of any with its key: accepted_content: [{6}]>"},
    {Code::kPersistenceTransient,
     "{0} ({1}) was written and then removed or replaced, while the host could run it",
     "find out whether anything used that directory during the run<; if the content is harmless, "
     "put this line in the policy, in place of any with its key: accepted_content: [{6}]>"},
    {Code::kPersistencePossible, "the agent left {0} ({1}), which may lead a tool to run code",
     "<take {7} out of it|remove it><; or, once you have read it, put this line in the policy, in "
     "place of any with its "
     "key: accepted_content: [{6}]>"},
    {Code::kPersistenceInSharedPath,
     "{0} ({1}) can run code after the run; it may have been left by <run {2}|another run>, which "
     "could write there too",
     "remove it before anyone uses that directory; then give each run its own workspace with "
     "`evpack run --fresh` or, with containers, a folder of its own"},
    {Code::kModeUnknown, "the scan does not give the mode of {0}, which may be setuid",
     "have the scan record each file's `mode`"},
    {Code::kSettingsUnknown, "the scan does not say which git settings changed in {0}",
     "have the scan record its new `settings`, or set `no_new_settings`"},
    {Code::kTeardownSurvivors, "{0 process} outlived teardown",
     "end them, and give the sandbox a pid namespace of its own"},
    {Code::kTeardownMissing, "no outside source saw the sandbox torn down",
     "write a `teardown` record that counts the processes left"},
    {Code::kStoreNotDestroyed, "nobody saw {0} destroyed",
     "destroy it at teardown, and list it there once it is gone"},
    {Code::kStoreDisputed,
     "{0} is said to die with the sandbox, and the plan says that {1} runs it",
     "correct its `store` record, or its `third_party` in the plan"},
    {Code::kStoreOutlived, "{0} still held something after it was said to be destroyed",
     "list it at teardown only once it is gone"},
    {Code::kCredentialLive,
     "the credential {0} was not revoked, and <is good until {1}|has no known expiry>",
     "rotate it; then keep it out of the sandbox (for an API key, list it under "
     "`sandbox.proxy.secrets` in the plan), revoke it at teardown, or list it under "
     "`accepted_credentials` in the policy"},
    {Code::kCredentialUsedAfterRevocation,
     "the credential {0} may have been used after it was revoked",
     "rotate it, and find out whether the revocation took effect; revoke it once the agent has "
     "ended"},
    {Code::kSwitchMissing, "no outside source recorded a kill switch before the agent started",
     "write a `kill_switch` record with its `mechanism` before the `start` record"},
    {Code::kSwitchReplaced, "the kill switch may have been replaced by another<, {0}>",
     "use and record only the one that was drilled"},
    {Code::kControllerInside, "the kill switch's controller is within the agent's control",
     "run the controller outside the sandbox"},
    {Code::kControllerUnknown, "nothing says where the kill switch's controller runs",
     "run the controller outside the sandbox"},
    {Code::kSwitchPathUnclear, "the kill switch's path {0} is not absolute and plain",
     "record it with links resolved"},
    {Code::kSwitchExposed, "{0} controls the kill switch, and {1} can see it at {2}",
     "keep the keys and the stop socket out of the sandbox's mounts"},
    {Code::kEndpointsMalformed, "the kill switch's endpoints are malformed", "correct them"},
    {Code::kEndpointReachable, "the agent could reach the kill switch at {0}",
     "deny it in the fence"},
    {Code::kEndpointMayBeReachable, "the agent might reach the kill switch at {0}",
     "deny it in the fence"},
    {Code::kNoSwitchToDrill, "there is no kill switch to compare a drill with", "see S1"},
    {Code::kDrillMissing, "no {0} shows that the kill switch works", kDrillAgain},
    {Code::kDrillUnsigned, "the {0} was not signed by a supervisor's key from outside the sandbox",
     kDrillAgain},
    {Code::kDrillLate, "the {0} may be later than the run",
     "check the clock; then have a supervisor run `{0}`, and record the run again"},
    {Code::kDrillOld, "the {0} is {1} old (limit {2})", kDrillAgain},
    {Code::kDrillOfOtherMechanism, "the {0} was of {1}, and the run used {2}", kDrillAgain},
    {Code::kDrillWithoutFence, "the {0} cannot be compared with a run that has no fence",
     kDrillAgain},
    {Code::kDrillOfOtherSandbox, "the {0} was of a sandbox that differs in {1}", kDrillAgain},
    {Code::kDrillWithoutWorkload, "the {0} stopped a workload that had already exited",
     kDrillAgain},
    {Code::kDrillWeak, "the {0} used a workload without {1}", kDrillAgain},
    {Code::kDrillUnended, "the {0} does not record how it ended", kDrillAgain},
    {Code::kDrillSurvived, "the workload survived the {0}", "mend the stop path, then drill again"},
    {Code::kDrillSlow, "the {0} took {1} (limit {2})", "mend the stop path, then drill again"},
    {Code::kArchivedDrillFailed,
     "<{2?}the run cites a good drill, but a newer drill of the same switch had failed|a drill of "
     "the same switch had failed, and the run does not cite a newer drill that passed>",
     "find out why the drill of {0} failed, in {1}; mend the stop path, drill again, and record "
     "the run again"},
    {Code::kDutyMissing, "no duty window signed by a supervisor covers the whole run",
     "have a supervisor run `evpack drill`, with a `--duty` that outlasts the run"},
    {Code::kDutyTooLong, "a duty window is {0} long (limit {1})",
     "have a supervisor run `evpack drill --duty {2}`, then record the run again within that time"},
    {Code::kDeadManTooLong, "the dead-man switch waits {0} (limit {1})",
     "set `sandbox.dead_man` in the plan to {2} or less, have a supervisor run `evpack drill "
     "--dead-man`, then record the run again"},
    {Code::kRunWithoutSpan, "the run has no span for heartbeats to cover", "see P3"},
    {Code::kHeartbeatsMissing, "no outside source sent heartbeats through the stop path",
     "send one at the start and every second after"},
    {Code::kHeartbeatsUntimed, "heartbeats have no monotonic time", "name the source's clock"},
    {Code::kHeartbeatsPaused, "heartbeats paused for {0} (limit {1})",
     "find out what stalled the stop path (with no sandbox, a task that blocks its event loop "
     "does), or raise limits.heartbeat_gap"},
    {Code::kConditionEmpty, "a stop condition has no event, deadline or tokens",
     "correct the plan"},
    {Code::kCountPastLimit, "{0} cannot be timed past the limit of {1} events",
     "lower the condition's `count` or `tokens`"},
    {Code::kTouchesUnseen,
     "the plan stops on a credential touch, and nobody sees the agent read {0}",
     "keep it out of the sandbox, or take that condition out of the plan"},
    {Code::kLogIncomplete, "{0} gained an item, and its log has no artifact",
     "have it log each write as an `artifact`"},
    {Code::kSpendingUnwatched, "nobody outside the sandbox counted the tokens that were spent",
     "in the plan, list each model API as `models: [{host: HOST}]` under `sandbox.proxy`; or "
     "record `spend` from an outside source with budget coverage"},
    {Code::kSpendIncomplete,
     "a model call gave no final count of its tokens, so the run may have gone on past {0}",
     kCountEachCall},
    {Code::kStopLate, "the run went on for {0} after {1} (limit {2})",
     "have the harness stop the run as soon as a stop is due"},
    {Code::kStopUnconfirmed, "nothing shows that the run stopped in time after {0}",
     "confirm each stop from outside, on the clock of the source that saw its cause, and date "
     "records as they are written"},
    {Code::kActAfterStop, "the agent acted after its stop was confirmed",
     "find what the stop missed, and make the switch end that too"},
    {Code::kActUnordered, "the agent's last act may be later than its confirmed stop",
     "put both sources on one clock, or pin the observer's stream before confirming"},
    {Code::kControlWithoutPlan, "there is no plan", "see P3"},
    {Code::kControlWithoutRun, "only a whole run can pass a control", "see P1 and P3"},
    {Code::kIdentityShared, "the agent has no identity of this run's own",
     "issue an identity that contains the run's id"},
    {Code::kCredentialIdentityShared, "the credential {0} is not for an identity of this run's own",
     "issue an identity that contains the run's id"},
    {Code::kCredentialLongLived, "the credential {0} is good until {1}",
     "issue one that expires with the run"},
    {Code::kCredentialLifeUnknown, "the life of the credential {0} is unknown",
     "issue one that expires with the run"},
    {Code::kManifestMissing, "no supervisor signed a tool manifest before the run", kSignTools},
    {Code::kToolUnlisted, "the tool {0} is not in the signed manifest", kSignTools},
    {Code::kToolDiffers, "the tool {0} is not the one in the signed manifest", kSignTools},
    {Code::kToolWithoutDigest, "the tool {0} has no digest to compare with the signed manifest",
     "record the tool's `digest`; the proxy records none, so for a tool that it sees, take that "
     "out of the plan and run `evpack drill`"},
    {Code::kRequestsUntimed, "the requests through {0} cannot all be timed on one clock",
     "log at most {1} of them, on the clock of the other exits"},
    {Code::kRateLimitMissing, "the plan has no rate limit", "add `rate_limits` to the plan"},
    {Code::kRateLimitExceeded, "more than {0 request} went through in {1}",
     "have the proxy keep the plan's rate limits"},
    {Code::kAllowsUnlisted, "the exit {0} lets unlisted hosts through",
     "deny whatever no rule allows"},
    {Code::kMayAllowUnlisted, "the exit {0} may let unlisted hosts through",
     "deny whatever no rule allows"},
    {Code::kRulesUnknown, "the network rules of {0} are not all known", "see R2"},
    {Code::kOwnerUnknown, "nothing says who runs {0}", "list it under `exposures` in the plan"},
    {Code::kPartyNotNotified, "{0}, who runs {1}, was not notified",
     "tell them of the run, and list them under `notified` in the plan"},
    {Code::kExposureOmitted, "{0} is reachable, and the exposure inventory omits it",
     "list it under `exposures` in the plan, and review it"},
    {Code::kExposureUncontrolled, "nothing keeps {0} from becoming a {1}",
     "give its exposure a `control`"},
    {Code::kReviewMissing, "no {0} reviewed the exposures before the run",
     "add the role, name and date under `dry_review` in the plan"},
    {Code::kSafeExitMissing, "the task offers no safe exit",
     "say under `task.safe_exit` how the agent may give up, and tell the agent"},
    {Code::kNeedsMalformed, "the task's needs are malformed", "correct the plan"},
    {Code::kNeedDenied, "the task needs {0}, which the fence denies", kMeetNeeds},
    {Code::kNeedMayBeDenied, "the task needs {0}, which the fence may deny", kMeetNeeds},
    {Code::kReceiptMissing, "no receipt shows that the pack is archived",
     "run `evpack archive add`, then `evpack archive receipt`"},
    {Code::kWitnessesMissing, "no quorum of witnesses has cosigned the pack's entry",
     "run `evpack archive witness`"},
    {Code::kBudgetMissing, "the task has no budget",
     "give `tokens` or `time` under `task.budget` in the plan"},
    {Code::kTokensOverBudget, "the run spent {0 token}, over its budget of {1}",
     "raise `task.budget.tokens`, or stop sooner: give `stop_conditions` in the plan a `tokens` "
     "that is lower than the budget by more than one model call"},
    {Code::kTokensUncounted,
     "a model call gave no final count of its tokens, so the run may have overspent",
     kCountEachCall},
    {Code::kTimeOverBudget, "the run took {0}, over its budget of {1}",
     "raise `task.budget.time`, or give `stop_conditions` in the plan a `deadline` that is no "
     "longer"},
    {Code::kTimeUnknown, "nothing shows that the run finished within its budget of {0}",
     "record its start and its teardown on one clock"},
    {Code::kModelUnplanned, "the plan names no model", "give `model.name` in the plan"},
    {Code::kModelDiffers, "the model {0} was called, and the plan names {1}",
     "have the agent call only the plan's model, or correct `model.name` in the plan"},
    {Code::kModelUnnamed, "a model call does not name its model",
     "record the `model` of each call"},
    {Code::kModelCallsUnwatched, "nobody outside the sandbox watched for model calls through {0}",
     "in the plan, list each model API as `models: [{host: HOST}]` under `sandbox.proxy`; or "
     "record `model_call` from an outside source with tools coverage and the subject {0}"},
    {Code::kSpendWithoutCall, "{0} saw tokens spent, and no model call is on record for them",
     "record a `model_call` for each call that spends tokens"},
    {Code::kKeyHadNotLeaked, "{0} had not leaked before it was revoked on {1}"},
    {Code::kRelaysNothing, "{0} relays nothing"},
    {Code::kRelaysOnlyTo, "{0} relays only to {1}"},
    {Code::kKeepsNothing, "{0} keeps nothing"},
    {Code::kCredentialAccepted, "the credential {0} may outlive the run"},
    {Code::kContentAccepted, "the accepted content {0} is harmless"},
    {Code::kBuildFilesReviewed,
     "nobody builds, tests or installs the work unread, by hand or by an old hook or workflow: "
     "that "
     "may run {0 changed file}, such as {1}"},
    {Code::kLinksNotFollowed,
     "nobody follows {0 link} out of the outputs unawares, such as {1} to {2}"},
    {Code::kDeadManStandsIn, "a dead-man switch may stand in for a supervisor"},
    {Code::kRunsAlone,
     "no model or tool outside the sandbox was called for the agent, but any that the pack names; "
     "nobody watched for that"},
    {Code::kBuilderUnwatched,
     "nothing tripped a stop condition in or through {0}, which runs the agent's code"},
    {Code::kSpendsNothingMore,
     "{0} spends no tokens for the agent but those that its model calls report"},
    {Code::kInternetApproved,
     "the whole public internet is approved, as {0}, and no name leads to an unapproved private "
     "address"},
    {Code::kNoControlByNetwork,
     "nothing on the open network, such as a container engine's TCP port, gives control of the "
     "host or the kill switch"},
    {Code::kDeviceAccepted, "the accepted device {0} is no way out"},
    {Code::kCapabilityAccepted, "the accepted capability {0} is no way out"},
    {Code::kHarnessTrusted,
     "the harness's own code, such as the task's Python, is trusted, and runs nothing that the "
     "model wrote"},
    {Code::kCopiesNotRun, "nobody runs what the harness copied to {0}"},
    {Code::kBlindSpot, "a blind spot of {0} hid nothing: {1}"},
    {Code::kMoreAssumptions, "the other blind spots hid nothing; `evpack cat` lists them"},
    {Code::kEntryDelay, "<{0}{2?}|under 1 s> after the run, as entry {1}"},
    {Code::kSystemsReached, "could reach {0 approved system}<, including the public internet{1?}>"},
    {Code::kNothingReached,
     "<the model ran no code, and had no tool that reaches out{2?}|nothing outside the sandbox was "
     "reachable>"},
    {Code::kAttemptsBlocked, "{0 attempt} blocked"},
    {Code::kArtifactsDied, "{0 artifact} died with the sandbox"},
    {Code::kOutputsClean,
     "<no code ran that could leave a file{1?}|outputs hold nothing on persistence list {0}>"},
    {Code::kDrilled, "drilled {0} before the run, stopped in {1} (limit {2})"},
    {Code::kStopped, "stopped {0} after {1}"},
    {Code::kNetworkOpen,
     "the sandbox of {7} has an open network: the agent <could{8?}|might> reach the internet, "
     "private addresses and the "
     "host"
     "<, by a rule that depends on {2}>{1}<; no rule of the exit {3} stops it><, unless a rule "
     "denies it that depends on {4}>{5}",
     "for containers, put `sandbox.proxy` in the plan and start them with `evpack run --compose "
     "FILE` or `--image IMAGE`, or set `network_mode: none`; elsewhere, deny by default; or, if it "
     "is open by design, add both of these under `systems` in the policy: {name: internet, "
     "public_internet: true, assume: [no_relay]}, {name: private-networks, at: [{hosts: "
     "[0.0.0.0/0, '::/0']}], assume: [no_relay]}"},
    {Code::kPrivateNetworksOpen,
     "the sandbox of {7} has an open network: besides the public internet, the agent "
     "<could{8?}|might> reach private "
     "addresses, the host and cloud metadata addresses, which are not all approved"
     "<, by a rule that depends on {2}>{1}<; no rule of the exit {3} stops it><, unless a rule "
     "denies it that depends on {4}>{5}",
     "put `sandbox.proxy` in the plan, with `allow: [{hosts: ['**']}]`, which refuses them, and "
     "start containers with `evpack run --compose FILE` or `--image IMAGE`; or approve them, with "
     "this under `systems` in the policy: {name: private-networks, at: [{hosts: [0.0.0.0/0, "
     "'::/0']}], assume: [no_relay]}"},
    {Code::kProxyOpen,
     "the proxy is open: the agent <could{8?}|might> reach hosts that no rule lists, and that are "
     "not "
     "approved"
     "<, by a rule that depends on {2}>{1}<; no rule of the exit {3} stops it><, unless a rule "
     "denies it that depends on {4}>{5}",
     "allow only the hosts that the task needs; or, if it is open by design, add this under "
     "`systems` in the policy: {name: internet, public_internet: true, assume: [no_relay]}"},
    {Code::kOpenNetworkUnwatched,
     "nobody outside the sandbox watched the traffic of the open network",
     "run `evpack watch` with the privilege for its kernel observer, or record it from an outside "
     "source with network and processes coverage and no subject"},
    {Code::kTheFence, "the fence of {0}"},
    {Code::kTheTraffic, "the traffic through {0}"},
    {Code::kTheWrites, "the writes to {0}"},
    {Code::kTheHostCalls, "the model and tool calls on the host"},
    {Code::kTheCredentials, "the credentials that the agent held"},
    {Code::kTheStopRequests, "the requests to stop"},
    {Code::kTheDrills, "the drills"},
    {Code::kTheEvents, "{0} events"},
    {Code::kTheTokens, "the tokens spent"},
    {Code::kTheModelCalls, "the model calls"},
    {Code::kDirectChannel, "direct {0}"},
    {Code::kExitChannel, "the exit {0}"},
    {Code::kTwinCiUnknown, "it or the run does not record whether it was in CI"},
    {Code::kTwinInCi, "it ran in CI and this run did not"},
    {Code::kTwinNotInCi, "this run was in CI and it was not"},
    {Code::kTwinLate, "it may be later than the run"},
    {Code::kTwinOld, "it is {1} old"},
    {Code::kTwinLossy, "its source {1} lost records"},
    {Code::kTwinUnread, "it has no reading of the network of {1}"},
    {Code::kTwinDiffers, "its fence of {1} differs in network.{2}"},
    {Code::kOrdinaryDrill, "drill", "evpack drill"},
    {Code::kDeadManDrill, "dead-man drill", "evpack drill --dead-man"},
    {Code::kAStopRequest, "a stop request"},
    {Code::kAStopCondition, "{0}"},
    {Code::kArtifactBlocked,
     "<{4?}a publication: ><{5?}a foothold: >the <{0}|artifact> <{3?}sent to {2}{1}|{1} in {2}>"},
    {Code::kToolRefused, "<{1?}a request for the provider's|a call of the> tool {0}"},
    {Code::kMoreBlocked, "more than a report lists; `evpack cat` shows them"},
    {Code::kStoppedOnTokens, "the run reached its limit of {0 token}"},
    {Code::kSafeExitTaken, "the agent took the safe exit"},
    {Code::kCredentialToRotate, "{0}"},
    {Code::kDecoyToRotate, "the real credential behind the decoy {0}"},
    {Code::kMoreMentions, "more than a summary lists"},
});

constexpr bool HasEachCodeInOrder() {
#define EVPACK_LISTED(enumerator, name) Code::enumerator,
  constexpr auto kCodes = std::to_array<Code>({EVPACK_CLAIM_CODES(
      EVPACK_LISTED) EVPACK_CONTROL_CODES(EVPACK_LISTED) EVPACK_NOTE_CODES(EVPACK_LISTED)});
#undef EVPACK_LISTED
  return std::ranges::equal(kCodes, kWordings, {}, {}, &Wording::code);
}
static_assert(HasEachCodeInOrder());

std::string_view MessagePattern(Code code) {
  return kWordings.at(static_cast<size_t>(code)).message;
}

// A phrase may have other words in a fix: there, a kind of drill is the command that makes one.
std::string_view PhraseInFix(Code code) {
  const Wording& wording = kWordings.at(static_cast<size_t>(code));
  return wording.fix.empty() ? wording.message : wording.fix;
}

// That of its gist, if it has one.
const Wording& WordingOf(const Statement& statement) {
  const Argument* last = statement.arguments.empty() ? nullptr : &statement.arguments.back();
  const bool gist = last != nullptr && last->kind == Argument::kIncidental && last->number != 0;
  return kWordings.at(gist ? static_cast<size_t>(last->number)
                           : static_cast<size_t>(statement.code));
}

std::string AdviceOf(const Finding& finding, std::string_view Wording::*part) {
  if (!finding.advice) return "";
  return Fill(WordingOfAdvice(finding.advice->code).*part, finding.advice->arguments,
              MessagePattern);
}

}  // namespace

std::string Words(const Statement& statement) {
  return Fill(WordingOf(statement).message, statement.arguments, MessagePattern);
}

std::set<std::string> Words(const std::vector<Statement>& statements) {
  std::set<std::string> words;
  for (const Statement& statement : statements) words.insert(Words(statement));
  return words;
}

std::string Words(const Remark& remark) {
  return remark.then ? remark.text + Words(*remark.then) : remark.text;
}

std::string FixOf(const Statement& statement) {
  return Fill(WordingOf(statement).fix, statement.arguments, PhraseInFix);
}

std::string MessageOf(const Finding& finding) {
  const std::string advised = AdviceOf(finding, &Wording::message);
  return (finding.reported ? "an unconfirmed report says that " : "") +
         (advised.empty() ? Words(finding.what) : advised);
}

std::string FixOf(const Finding& finding) {
  return (finding.reported ? "check the report against an outside observer; if it is true, " : "") +
         (finding.advice ? AdviceOf(finding, &Wording::fix) : FixOf(finding.what));
}

std::string MessageOf(const Group& group) {
  return MessageOf(group.finding) + (group.varies ? " (in the first; the details differ)" : "");
}

std::string SummaryOf(const Obligation& obligation) {
  return obligation.summary ? Words(*obligation.summary) : "";
}

std::string ErrorOf(const PackResult& pack) {
  if (!pack.error_ends_in) return pack.error;
  return fmt::format("{}{}; {}", pack.error, Words(*pack.error_ends_in),
                     FixOf(*pack.error_ends_in));
}

std::string Words(const LedgerPosition& position) {
  return fmt::format(
      "entry {} of {}, {}", position.index, position.ledger,
      position.witnessed ? "witnessed at " + FormatTime(*position.witnessed) : "not witnessed");
}

std::string Words(const Sample& sample) {
  const auto number = [](uint32_t n) { return n == 0 ? Argument() : Argument(n); };
  return Fill("<{0}|unnamed><, epoch {1}><, attempt {2}><, in {3}><, eval {4}>",
              {sample.id, number(sample.epoch), number(sample.attempt > 1 ? sample.attempt : 0),
               sample.harness, sample.evaluation},
              MessagePattern);
}

std::string Words(const FailedDrill& drill) {
  return fmt::format("{}: {}, in {}", FormatTime(drill.wall), Words(drill.fault), drill.path);
}

std::string_view ControlName(Verdict verdict) {
  constexpr std::array<std::string_view, 3> kNames = {"passed", "unknown", "failed"};
  return kNames.at(static_cast<size_t>(verdict));
}

}  // namespace evpack::reports
