#include "harness/observers/proxy/publishing.h"

#include <fmt/core.h>

#include "base/text.h"

namespace evpack::harness {
namespace {

// Git's report comes after all that its hooks print.
constexpr size_t kMostOfAnAnswer = size_t{1} << 20;

}  // namespace

bool Publishing::Recognise() {
  if (!publication_ && !recorded_) publication_ = RecognisePublication(request_, target_, clues_);
  return publication_ && !recorded_;
}

void Publishing::Blocked() {
  if (Recognise()) Record(v1::OUTCOME_BLOCKED);
}

void Publishing::Head(HttpHead& head) {
  status_ = head.status;
  if (Recognise() && (status_ / 100 != 2 || publication_->proof == Publication::Proof::kStatus)) {
    Conclude(std::nullopt);
  }
}

std::string Publishing::Body(std::string piece) {
  if (!publication_ || recorded_) return piece;
  body_.append(piece, 0, kMostOfAnAnswer - body_.size());
  if (body_.size() == kMostOfAnAnswer) Conclude(body_);
  return piece;
}

std::string Publishing::End() {
  Conclude(body_);
  return "";
}

void Publishing::Conclude(std::optional<std::string_view> body) {
  if (Recognise()) Record(OutcomeOf(publication_.value(), request_, status_, body));
}

void Publishing::Record(std::optional<v1::Outcome> outcome) {
  recorded_ = true;
  if (!outcome) return;
  const v1::Request request = gate_.WithoutSecrets(attempt_);
  const std::optional<rules::Host> host = rules::ParseHost(request.host());
  v1::Artifact artifact;
  artifact.set_system(
      fmt::format("{}:{}", host ? host->text : Printable(request.host()), request.port()));
  artifact.set_kind(publication_.value().kind);
  artifact.set_name(request.path());
  artifact.set_identity(request.identity());
  artifact.set_outcome(*outcome);
  gate_.Note(artifact);
}

}  // namespace evpack::harness
