// A line for each pack: an in-toto Statement in a DSSE envelope. docs/reports.md specifies it.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/time.h"
#include "format/base64.h"
#include "format/keys.h"
#include "reports/ci/excerpt.h"
#include "reports/inert.h"
#include "reports/report.h"
#include "reports/wording.h"

namespace evpack::reports {
namespace {

using namespace review;

using Json = nlohmann::ordered_json;

constexpr std::string_view kPayloadType = "application/vnd.in-toto+json";

Json Predicate(const PackResult& pack, const Context& context) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json claims = Json::object();
  for (const Claim& claim : pack.claims) claims[claim.name] = {{"verdict", Name(claim.verdict)}};
  Json controls = Json::array();
  for (const Obligation& control : pack.controls) {
    controls.push_back({{"id", control.id}, {"result", ControlName(control.verdict)}});
  }
  Json waivers = Json::array();
  for (const Obligation* check : AllChecks(pack)) {
    for (const Finding& finding : check->findings) {
      if (finding.waiver.empty()) continue;
      waivers.push_back({{"obligation", check->id},
                         {"finding", or_null(finding.id)},
                         {"verdict", Name(finding.verdict)},
                         {"waiver", finding.waiver}});
    }
  }
  return {{"verifier", EVPACK_VERSION},
          {"policy_sha256", context.policy_sha256},
          {"at", FormatTime(context.at)},
          {"pack_id", pack.id},
          {"run_id", or_null(pack.run_id)},
          {"task", or_null(pack.task)},
          {"integrity", Name(pack.integrity)},
          {"claims", claims},
          {"controls", controls},
          {"waivers", waivers},
          {"assumptions", Words(AssumptionsOf(pack, /*only_proven=*/false))},
          {"exit_code", ExitCode(pack)},
          {"never_proven", kNeverProven}};
}

class Attestation : public Report {
 public:
  explicit Attestation(Context context) : context_(std::move(context)) {}

  void Add(const PackResult& pack) override {
    if (!pack.error.empty()) return;
    if (pack.sha256.empty()) Fail("{}: the pack was not hashed, so it cannot be signed", pack.path);
    const Json subject = {{"name", pack.path}, {"digest", {{"sha256", pack.sha256}}}};
    const Json statement = {{"_type", "https://in-toto.io/Statement/v1"},
                            {"subject", Json::array({subject})},
                            {"predicateType", "urn:evpack:verdict:v1"},
                            {"predicate", Predicate(pack, context_)}};
    context_.write(InertJson(Envelope(InertJson(statement.dump())).dump()) + "\n");
  }

  void Finish(const Summary& /*summary*/) override {}

 private:
  Json Envelope(const std::string& payload) const {
    // DSSE's pre-authentication encoding.
    const std::string message = fmt::format("DSSEv1 {} {} {} {}", kPayloadType.size(), kPayloadType,
                                            payload.size(), payload);
    const Json signature = {{"keyid", context_.signer->public_key().Id()},
                            {"sig", format::ToBase64(context_.signer->Sign(message))}};
    return {{"payloadType", kPayloadType},
            {"payload", format::ToBase64(payload)},
            {"signatures", Json::array({signature})}};
  }

  Context context_;
};

}  // namespace

std::unique_ptr<Report> AttestationReport(Context context) {
  return std::make_unique<Attestation>(std::move(context));
}

}  // namespace evpack::reports
