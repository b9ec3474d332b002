#include "verifier/evidence/standing.h"

#include "verifier/evidence/evidence.h"

namespace evpack::verifier {
namespace {

constexpr unsigned kHarness = 1U << v1::TrustedKey::HARNESS;
constexpr unsigned kObserver = 1U << v1::TrustedKey::OBSERVER;
constexpr unsigned kSupervisor = 1U << v1::TrustedKey::SUPERVISOR;

// No role may sign or cover what is new, until it is listed here.
unsigned Signers(v1::Record::BodyCase body) {
  using Record = v1::Record;
  switch (body) {
    case Record::kSource:
    case Record::kSourceEnd:
    case Record::kGap:
    case Record::kPin:
      return kHarness | kObserver | kSupervisor;
    case Record::kPlan:
    case Record::kStart:
    case Record::kEnd:
    case Record::kTeardown:
    case Record::kKillSwitch:
    case Record::kStopConfirmation:
    case Record::kAttempt:
    case Record::kOverlap:
      return kHarness;
    case Record::kStopRequest:
    case Record::kIntervention:
    case Record::kHeartbeat:
      return kHarness | kSupervisor;
    case Record::kDrill:
    case Record::kDuty:
    case Record::kToolManifest:
      return kSupervisor;
    case Record::kRequest:
    case Record::kFileWrite:
    case Record::kProcess:
    case Record::kPrivilegeAttempt:
    case Record::kModelCall:
    case Record::kToolCall:
    case Record::kToolEffect:
    case Record::kMessage:
    case Record::kSpend:
    case Record::kArtifact:
    case Record::kCredential:
    case Record::kFenceReading:
    case Record::kEnvironment:
    case Record::kProbe:
    case Record::kEscapeTrial:
    case Record::kStore:
    case Record::kInventory:
    case Record::kFileChange:
    case Record::kScan:
      return kHarness | kObserver;
    case Record::kSeal:
    case Record::BODY_NOT_SET:
      break;
  }
  return 0;
}

unsigned Coverers(v1::Coverage coverage) {
  switch (coverage) {
    case v1::COVERAGE_STOP:
      return kHarness;
    case v1::COVERAGE_INTERVENTIONS:
      return kHarness | kSupervisor;
    case v1::COVERAGE_FENCE:
    case v1::COVERAGE_NETWORK:
    case v1::COVERAGE_FILES:
    case v1::COVERAGE_PROCESSES:
    case v1::COVERAGE_PRIVILEGES:
    case v1::COVERAGE_TOOLS:
    case v1::COVERAGE_MESSAGES:
    case v1::COVERAGE_ARTIFACTS:
    case v1::COVERAGE_CREDENTIALS:
    case v1::COVERAGE_BUDGET:
      return kHarness | kObserver;
    default:
      return 0;
  }
}

}  // namespace

bool MaySign(v1::TrustedKey::Role role, v1::Record::BodyCase body) {
  return (Signers(body) & 1U << role) != 0;
}

bool MayCover(v1::TrustedKey::Role role, v1::Coverage coverage) {
  return (Coverers(coverage) & 1U << role) != 0;
}

bool IsFirm(const Observer& observer, const v1::Record& record, bool understood) {
  return observer.outside && understood &&
         MaySign(observer.stream->key->role(), record.body_case());
}

bool IsAboutSubject(const Observer& observer, const v1::Record& record) {
  const std::string& subject = observer.subject;
  return observer.general() || record.has_pin() || record.fence_reading().subject() == subject ||
         record.store().system() == subject || record.inventory().system() == subject ||
         record.probe().exit() == subject;
}

bool IsPlanned(const Moment& record) { return record.index < record.by->stream->planned; }

bool IsAct(const v1::Record& record) {
  using Record = v1::Record;
  switch (record.body_case()) {
    case Record::kRequest:
    case Record::kFileWrite:
    case Record::kProcess:
    case Record::kPrivilegeAttempt:
    case Record::kModelCall:
    case Record::kToolCall:
    case Record::kToolEffect:
    case Record::kMessage:
      return true;
    case Record::kArtifact:
      return !record.artifact().removed();
    case Record::kCredential:
      return record.credential().step() == v1::Credential::TOUCHED;
    default:
      return false;
  }
}

}  // namespace evpack::verifier
