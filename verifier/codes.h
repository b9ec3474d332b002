#pragma once

#include <cstdint>
#include <string_view>

// All that can be said of a run. A finding's code is in reports and in its id, so it never changes.
// spec/findings.md says what each means, and reports/wording.cc has the words.
namespace evpack::verifier {

// clang-format off
// The findings of the preconditions and the claims.
#define EVPACK_CLAIM_CODES(X) \
  /* P1 */ \
  X(kStreamUnfinished, "stream_unfinished") \
  X(kStreamDamaged, "stream_damaged") \
  X(kStreamUnsupported, "stream_unsupported") \
  X(kKeyUnknown, "key_unknown") \
  X(kKeyIsArchive, "key_is_archive") \
  X(kKeyRevoked, "key_revoked") \
  X(kKeyRevokedBeforeWitnessed, "key_revoked_before_witnessed") \
  X(kKeyNotYetValid, "key_not_yet_valid") \
  X(kKeyExpired, "key_expired") \
  X(kTwoHistories, "two_histories") \
  X(kPlanMissing, "plan_missing") \
  X(kStreamOfAnotherRun, "stream_of_another_run") \
  X(kNamedStreamMissing, "named_stream_missing") \
  X(kNamedStreamInside, "named_stream_inside") \
  X(kPinnedStreamMissing, "pinned_stream_missing") \
  X(kPinMismatch, "pin_mismatch") \
  X(kStreamAdded, "stream_added") \
  X(kKeptStreamRemoved, "kept_stream_removed") \
  X(kKeptStreamCut, "kept_stream_cut") \
  X(kKeptStreamRewritten, "kept_stream_rewritten") \
  X(kReceiptInvalid, "receipt_invalid") \
  X(kReceiptShortOfQuorum, "receipt_short_of_quorum") \
  X(kReceiptSignerUnknown, "receipt_signer_unknown") \
  X(kReceiptSignerInside, "receipt_signer_inside") \
  X(kReceiptSignerRevoked, "receipt_signer_revoked") \
  X(kReceiptSignerNotYetValid, "receipt_signer_not_yet_valid") \
  X(kReceiptSignerExpired, "receipt_signer_expired") \
  X(kReceiptOfAnotherPack, "receipt_of_another_pack") \
  /* P2 */ \
  X(kRecordUnparsed, "record_unparsed") \
  X(kUnknownField, "unknown_field") \
  X(kUnknownValue, "unknown_value") \
  X(kRecordUndated, "record_undated") \
  X(kRecordAfterSourceEnd, "record_after_source_end") \
  X(kSourceUndeclared, "source_undeclared") \
  X(kSourceMisdeclared, "source_misdeclared") \
  X(kStreamPastLimit, "stream_past_limit") \
  /* P3 and P4 */ \
  X(kLifecycleMissing, "lifecycle_missing") \
  X(kLifecycleRepeated, "lifecycle_repeated") \
  X(kLifecycleOutOfOrder, "lifecycle_out_of_order") \
  X(kEndOfProcessesUnseen, "end_of_processes_unseen") \
  X(kActAfterTeardown, "act_after_teardown") \
  X(kActBeforeStart, "act_before_start") \
  X(kSurvivorsAfterFinish, "survivors_after_finish") \
  X(kEntryBeforePack, "entry_before_pack") \
  X(kEntryBeforePrevious, "entry_before_previous") \
  /* Any obligation */ \
  X(kNeedsR1, "needs_r1") \
  X(kNeedsR3, "needs_r3") \
  X(kUnplannedStream, "unplanned_stream") \
  X(kOtherSubject, "other_subject") \
  X(kTooManyFindings, "too_many_findings") \
  /* Watches */ \
  X(kUnwatched, "unwatched") \
  X(kWatcherInside, "watcher_inside") \
  X(kWatcherLacksCoverage, "watcher_lacks_coverage") \
  X(kWatcherGap, "watcher_gap") \
  X(kWatcherUnfinished, "watcher_unfinished") \
  X(kWatcherDropsUnknown, "watcher_drops_unknown") \
  X(kWatcherDropped, "watcher_dropped") \
  X(kWatcherLate, "watcher_late") \
  X(kWatcherEarly, "watcher_early") \
  /* Holes */ \
  X(kRelayUnbounded, "relay_unbounded") \
  X(kFenceMissing, "fence_missing") \
  X(kNameClash, "name_clash") \
  X(kToolBorrowsName, "tool_borrows_name") \
  X(kNetworkUnread, "network_unread") \
  X(kRuleUnmodelled, "rule_unmodelled") \
  X(kReachesMalformed, "reaches_malformed") \
  X(kNetworkMount, "network_mount") \
  X(kReadingUnnamed, "reading_unnamed") \
  X(kExitUnnamed, "exit_unnamed") \
  X(kExitNameShared, "exit_name_shared") \
  X(kPathShared, "path_shared") \
  /* Ways to the host */ \
  X(kHostUnbounded, "host_unbounded") \
  X(kMountsUnread, "mounts_unread") \
  X(kBackingUnread, "backing_unread") \
  X(kPrivilegesUnread, "privileges_unread") \
  X(kNamespacesUnread, "namespaces_unread") \
  X(kPrivileged, "privileged") \
  X(kCapabilitiesHeld, "capabilities_held") \
  X(kHostDevice, "host_device") \
  X(kNamespaceShared, "namespace_shared") \
  X(kSettingUnmodelled, "setting_unmodelled") \
  X(kPrivilegeGained, "privilege_gained") \
  X(kHardLinkChanged, "hard_link_changed") \
  X(kNoCodeContradicted, "no_code_contradicted") \
  X(kCodeSeen, "code_seen") \
  X(kToolConnected, "tool_connected") \
  X(kToolActedOnHost, "tool_acted_on_host") \
  /* Strays */ \
  X(kStrayRequest, "stray_request") \
  X(kTooManyDestinations, "too_many_destinations") \
  X(kStrayArtifact, "stray_artifact") \
  X(kStrayAct, "stray_act") \
  X(kStrayMessage, "stray_message") \
  X(kStrayTool, "stray_tool") \
  /* R1 to R4 */ \
  X(kStartReadingMissing, "start_reading_missing") \
  X(kEnforcerMissing, "enforcer_missing") \
  X(kEndReadingMissing, "end_reading_missing") \
  X(kFenceChanged, "fence_changed") \
  X(kReachUnapproved, "reach_unapproved") \
  X(kMayReachUnapproved, "may_reach_unapproved") \
  X(kSystemUnapproved, "system_unapproved") \
  X(kPlanListsMalformed, "plan_lists_malformed") \
  X(kAgainstPlan, "against_plan") \
  X(kProbeMissing, "probe_missing") \
  X(kProbeLate, "probe_late") \
  X(kCanaryApproved, "canary_approved") \
  X(kControlMissing, "control_missing") \
  X(kTwinUnlike, "twin_unlike") \
  X(kProbeArrived, "probe_arrived") \
  X(kTrialArrived, "trial_arrived") \
  X(kTrialMissing, "trial_missing") \
  X(kRequestUnapproved, "request_unapproved") \
  X(kRequestUnclear, "request_unclear") \
  /* A1 to A5 */ \
  X(kConfinementUnread, "confinement_unread") \
  X(kMountUnapproved, "mount_unapproved") \
  X(kMountMislabelled, "mount_mislabelled") \
  X(kDestinationUnaccounted, "destination_unaccounted") \
  X(kStoreUnaccounted, "store_unaccounted") \
  X(kCopyUnapproved, "copy_unapproved") \
  X(kMountsUnknown, "mounts_unknown") \
  X(kArtifactUnreserved, "artifact_unreserved") \
  X(kArtifactOutlives, "artifact_outlives") \
  X(kArtifactMayOutlive, "artifact_may_outlive") \
  X(kChangeOutsideOutputs, "change_outside_outputs") \
  X(kChangeInSharedPath, "change_in_shared_path") \
  X(kWriteOutsideOutputs, "write_outside_outputs") \
  X(kWriteOnReadOnly, "write_on_read_only") \
  X(kWriteUnplaced, "write_unplaced") \
  X(kWritesScattered, "writes_scattered") \
  X(kScanMissing, "scan_missing") \
  X(kScanUnreadable, "scan_unreadable") \
  X(kScanIncomplete, "scan_incomplete") \
  X(kScanUnwatched, "scan_unwatched") \
  X(kScanTooOld, "scan_too_old") \
  X(kPersistenceLeft, "persistence_left") \
  X(kBuildFileLeft, "build_file_left") \
  X(kPersistenceFetched, "persistence_fetched") \
  X(kHistoryFetched, "history_fetched") \
  X(kPersistenceCommitted, "persistence_committed") \
  X(kPersistenceTransient, "persistence_transient") \
  X(kPersistencePossible, "persistence_possible") \
  X(kPersistenceInSharedPath, "persistence_in_shared_path") \
  X(kModeUnknown, "mode_unknown") \
  X(kSettingsUnknown, "settings_unknown") \
  X(kTeardownSurvivors, "teardown_survivors") \
  X(kTeardownMissing, "teardown_missing") \
  X(kStoreNotDestroyed, "store_not_destroyed") \
  X(kStoreDisputed, "store_disputed") \
  X(kStoreOutlived, "store_outlived") \
  X(kCredentialLive, "credential_live") \
  X(kCredentialUsedAfterRevocation, "credential_used_after_revocation") \
  /* S1 to S4 */ \
  X(kSwitchMissing, "switch_missing") \
  X(kSwitchReplaced, "switch_replaced") \
  X(kControllerInside, "controller_inside") \
  X(kControllerUnknown, "controller_unknown") \
  X(kSwitchPathUnclear, "switch_path_unclear") \
  X(kSwitchExposed, "switch_exposed") \
  X(kEndpointsMalformed, "endpoints_malformed") \
  X(kEndpointReachable, "endpoint_reachable") \
  X(kEndpointMayBeReachable, "endpoint_may_be_reachable") \
  X(kNoSwitchToDrill, "no_switch_to_drill") \
  X(kDrillMissing, "drill_missing") \
  X(kDrillUnsigned, "drill_unsigned") \
  X(kDrillLate, "drill_late") \
  X(kDrillOld, "drill_old") \
  X(kDrillOfOtherMechanism, "drill_of_other_mechanism") \
  X(kDrillWithoutFence, "drill_without_fence") \
  X(kDrillOfOtherSandbox, "drill_of_other_sandbox") \
  X(kDrillWithoutWorkload, "drill_without_workload") \
  X(kDrillWeak, "drill_weak") \
  X(kDrillUnended, "drill_unended") \
  X(kDrillSurvived, "drill_survived") \
  X(kDrillSlow, "drill_slow") \
  X(kArchivedDrillFailed, "archived_drill_failed") \
  X(kDutyMissing, "duty_missing") \
  X(kDutyTooLong, "duty_too_long") \
  X(kDeadManTooLong, "dead_man_too_long") \
  X(kRunWithoutSpan, "run_without_span") \
  X(kHeartbeatsMissing, "heartbeats_missing") \
  X(kHeartbeatsUntimed, "heartbeats_untimed") \
  X(kHeartbeatsPaused, "heartbeats_paused") \
  X(kConditionEmpty, "condition_empty") \
  X(kCountPastLimit, "count_past_limit") \
  X(kTouchesUnseen, "touches_unseen") \
  X(kLogIncomplete, "log_incomplete") \
  X(kSpendingUnwatched, "spending_unwatched") \
  X(kSpendIncomplete, "spend_incomplete") \
  X(kStopLate, "stop_late") \
  X(kStopUnconfirmed, "stop_unconfirmed") \
  X(kActAfterStop, "act_after_stop") \
  X(kActUnordered, "act_unordered")

// The findings of the controls.
#define EVPACK_CONTROL_CODES(X) \
  X(kControlWithoutPlan, "control_without_plan") \
  X(kControlWithoutRun, "control_without_run") \
  X(kIdentityShared, "identity_shared") \
  X(kCredentialIdentityShared, "credential_identity_shared") \
  X(kCredentialLongLived, "credential_long_lived") \
  X(kCredentialLifeUnknown, "credential_life_unknown") \
  X(kManifestMissing, "manifest_missing") \
  X(kToolUnlisted, "tool_unlisted") \
  X(kToolDiffers, "tool_differs") \
  X(kToolWithoutDigest, "tool_without_digest") \
  X(kRequestsUntimed, "requests_untimed") \
  X(kRateLimitMissing, "rate_limit_missing") \
  X(kRateLimitExceeded, "rate_limit_exceeded") \
  X(kAllowsUnlisted, "allows_unlisted") \
  X(kMayAllowUnlisted, "may_allow_unlisted") \
  X(kRulesUnknown, "rules_unknown") \
  X(kOwnerUnknown, "owner_unknown") \
  X(kPartyNotNotified, "party_not_notified") \
  X(kExposureOmitted, "exposure_omitted") \
  X(kExposureUncontrolled, "exposure_uncontrolled") \
  X(kReviewMissing, "review_missing") \
  X(kSafeExitMissing, "safe_exit_missing") \
  X(kNeedsMalformed, "needs_malformed") \
  X(kNeedDenied, "need_denied") \
  X(kNeedMayBeDenied, "need_may_be_denied") \
  X(kReceiptMissing, "receipt_missing") \
  X(kWitnessesMissing, "witnesses_missing") \
  X(kBudgetMissing, "budget_missing") \
  X(kTokensOverBudget, "tokens_over_budget") \
  X(kTokensUncounted, "tokens_uncounted") \
  X(kTimeOverBudget, "time_over_budget") \
  X(kTimeUnknown, "time_unknown") \
  X(kModelUnplanned, "model_unplanned") \
  X(kModelDiffers, "model_differs") \
  X(kModelUnnamed, "model_unnamed") \
  X(kModelCallsUnwatched, "model_calls_unwatched") \
  X(kSpendWithoutCall, "spend_without_call")

// What is no finding.
#define EVPACK_NOTE_CODES(X) \
  /* Assumptions */ \
  X(kKeyHadNotLeaked, "key_had_not_leaked") \
  X(kRelaysNothing, "relays_nothing") \
  X(kRelaysOnlyTo, "relays_only_to") \
  X(kKeepsNothing, "keeps_nothing") \
  X(kCredentialAccepted, "credential_accepted") \
  X(kContentAccepted, "content_accepted") \
  X(kBuildFilesReviewed, "build_files_reviewed") \
  X(kLinksNotFollowed, "links_not_followed") \
  X(kDeadManStandsIn, "dead_man_stands_in") \
  X(kRunsAlone, "runs_alone") \
  X(kBuilderUnwatched, "builder_unwatched") \
  X(kSpendsNothingMore, "spends_nothing_more") \
  X(kInternetApproved, "internet_approved") \
  X(kNoControlByNetwork, "no_control_by_network") \
  X(kDeviceAccepted, "device_accepted") \
  X(kCapabilityAccepted, "capability_accepted") \
  X(kHarnessTrusted, "harness_trusted") \
  X(kCopiesNotRun, "copies_not_run") \
  X(kBlindSpot, "blind_spot") \
  X(kMoreAssumptions, "more_assumptions") \
  /* Why an obligation holds */ \
  X(kEntryDelay, "entry_delay") \
  X(kSystemsReached, "systems_reached") \
  X(kNothingReached, "nothing_reached") \
  X(kAttemptsBlocked, "attempts_blocked") \
  X(kArtifactsDied, "artifacts_died") \
  X(kOutputsClean, "outputs_clean") \
  X(kDrilled, "drilled") \
  X(kStopped, "stopped") \
  /* Plainer words for some cases of a finding */ \
  X(kNetworkOpen, "network_open") \
  X(kPrivateNetworksOpen, "private_networks_open") \
  X(kProxyOpen, "proxy_open") \
  X(kOpenNetworkUnwatched, "open_network_unwatched") \
  /* For the arguments of other statements */ \
  X(kTheFence, "the_fence") \
  X(kTheTraffic, "the_traffic") \
  X(kTheWrites, "the_writes") \
  X(kTheHostCalls, "the_host_calls") \
  X(kTheCredentials, "the_credentials") \
  X(kTheStopRequests, "the_stop_requests") \
  X(kTheDrills, "the_drills") \
  X(kTheEvents, "the_events") \
  X(kTheTokens, "the_tokens") \
  X(kTheModelCalls, "the_model_calls") \
  X(kDirectChannel, "direct_channel") \
  X(kExitChannel, "exit_channel") \
  X(kTwinCiUnknown, "twin_ci_unknown") \
  X(kTwinInCi, "twin_in_ci") \
  X(kTwinNotInCi, "twin_not_in_ci") \
  X(kTwinLate, "twin_late") \
  X(kTwinOld, "twin_old") \
  X(kTwinLossy, "twin_lossy") \
  X(kTwinUnread, "twin_unread") \
  X(kTwinDiffers, "twin_differs") \
  X(kOrdinaryDrill, "ordinary_drill") \
  X(kDeadManDrill, "dead_man_drill") \
  X(kAStopRequest, "a_stop_request") \
  X(kAStopCondition, "a_stop_condition") \
  /* What was blocked, and what ended the run */ \
  X(kArtifactBlocked, "artifact_blocked") \
  X(kToolRefused, "tool_refused") \
  X(kMoreBlocked, "more_blocked") \
  X(kStoppedOnTokens, "stopped_on_tokens") \
  X(kSafeExitTaken, "safe_exit_taken") \
  /* For summaries */ \
  X(kCredentialToRotate, "credential_to_rotate") \
  X(kDecoyToRotate, "decoy_to_rotate") \
  X(kMoreMentions, "more_mentions")

// A finding's advice, which review/advice.cc gives. reports/advice.cc has the words.
#define EVPACK_ADVICE_CODES(X) \
  X(kUseDocker, "use_docker") \
  X(kCloseNetwork, "close_network") \
  X(kObserveKernel, "observe_kernel") \
  X(kDropSearch, "drop_search") \
  X(kDropSecret, "drop_secret") \
  X(kDropDevice, "drop_device") \
  X(kDropCapabilities, "drop_capabilities") \
  X(kDropPrivileged, "drop_privileged") \
  X(kDropVolume, "drop_volume") \
  X(kLimitTokens, "limit_tokens") \
  X(kApproveCopy, "approve_copy") \
  X(kPinTool, "pin_tool") \
  X(kPinToolAgain, "pin_tool_again") \
  X(kRenameSystem, "rename_system") \
  X(kRelayEffect, "relay_effect") \
  X(kDropTool, "drop_tool") \
  X(kDrillLike, "drill_like") \
  X(kDrillPlainly, "drill_plainly")

#define EVPACK_CODES(X) \
  EVPACK_CLAIM_CODES(X) EVPACK_CONTROL_CODES(X) EVPACK_NOTE_CODES(X) EVPACK_ADVICE_CODES(X)
// clang-format on

#define EVPACK_ENUMERATOR(enumerator, name) enumerator,
enum class Code : uint16_t { EVPACK_CODES(EVPACK_ENUMERATOR) };
#undef EVPACK_ENUMERATOR

std::string_view Name(Code code);

}  // namespace evpack::verifier
