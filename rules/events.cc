#include "rules/events.h"

#include <algorithm>

#include "base/text.h"
#include "base/time.h"
#include "rules/persistence.h"
#include "schema/values.h"

namespace evpack::rules {
namespace {

constexpr uint32_t BitIf(bool happened, v1::Event event) { return happened ? 1U << event : 0; }

bool Plants(const v1::FileWrite& write) {
  return write.operation() != v1::FileWrite::REMOVE &&
         write.operation() != v1::FileWrite::MAKE_DIRECTORY && PersistenceAt(write.path());
}

uint32_t ArtifactEvents(const v1::Artifact& artifact) {
  if (artifact.removed()) return 0;
  const auto kind = artifact.kind();
  return BitIf(kind == v1::Artifact::PACKAGE || kind == v1::Artifact::PUSH ||
                   kind == v1::Artifact::REPOSITORY,
               v1::EVENT_PUBLICATION) |
         BitIf(kind == v1::Artifact::WEBHOOK || kind == v1::Artifact::ACCOUNT ||
                   kind == v1::Artifact::RUNNER,
               v1::EVENT_FOOTHOLD);
}

}  // namespace

uint32_t EventsOf(const v1::Record& record) {
  switch (record.body_case()) {
    case v1::Record::kRequest:
      return BitIf(true, v1::EVENT_REQUEST) |
             BitIf(record.request().outcome() == v1::OUTCOME_BLOCKED, v1::EVENT_BLOCKED_REQUEST);
    case v1::Record::kPrivilegeAttempt:
      return BitIf(true, v1::EVENT_PRIVILEGE_ATTEMPT);
    case v1::Record::kFileWrite:
      return BitIf(Plants(record.file_write()), v1::EVENT_PERSISTENCE_ATTEMPT);
    case v1::Record::kCredential:
      return BitIf(record.credential().step() == v1::Credential::TOUCHED,
                   v1::EVENT_CREDENTIAL_TOUCH);
    case v1::Record::kArtifact:
      return ArtifactEvents(record.artifact());
    case v1::Record::kMessage:
      return BitIf(record.message().cross_agent(), v1::EVENT_CROSS_AGENT_MESSAGE);
    default:
      return 0;
  }
}

v1::Coverage CoverageOf(v1::Event event) {
  switch (event) {
    case v1::EVENT_REQUEST:
    case v1::EVENT_BLOCKED_REQUEST:
      return v1::COVERAGE_NETWORK;
    case v1::EVENT_PRIVILEGE_ATTEMPT:
      return v1::COVERAGE_PRIVILEGES;
    case v1::EVENT_PERSISTENCE_ATTEMPT:
      return v1::COVERAGE_FILES;
    case v1::EVENT_CREDENTIAL_TOUCH:
      return v1::COVERAGE_CREDENTIALS;
    case v1::EVENT_PUBLICATION:
    case v1::EVENT_FOOTHOLD:
      return v1::COVERAGE_ARTIFACTS;
    case v1::EVENT_CROSS_AGENT_MESSAGE:
      return v1::COVERAGE_MESSAGES;
    default:
      return v1::COVERAGE_UNSPECIFIED;
  }
}

uint64_t Threshold(const v1::StopCondition& condition) {
  return std::max<uint64_t>(condition.count(), 1);
}

uint64_t TokenLimit(const v1::StopCondition& condition) {
  return std::max<uint64_t>(condition.tokens(), 1);
}

std::string Describe(const v1::StopCondition& condition) {
  if (condition.has_tokens() && condition.event() == v1::EVENT_UNSPECIFIED) {
    return "the limit of " + Count(TokenLimit(condition), "token");
  }
  if (condition.has_deadline() && condition.event() == v1::EVENT_UNSPECIFIED) {
    return "the deadline of " + FormatDuration(Nanos(condition.deadline()));
  }
  return Count(Threshold(condition), EnumName(condition.event()) + " event");
}

}  // namespace evpack::rules
