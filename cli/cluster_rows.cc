#include "cli/cluster_rows.h"

#include <nlohmann/json.hpp>

#include "base/time.h"
#include "reports/wording.h"
#include "review/tallies.h"
#include "schema/values.h"

namespace evpack::cli {
namespace cluster_rows {
namespace {

using Row = nlohmann::json;

Row InUnits(int64_t wall_ns, int64_t unit) {
  if (wall_ns == verifier::kNoTime) return nullptr;
  return wall_ns / unit - (wall_ns % unit < 0 ? 1 : 0);
}

Row Time(int64_t wall_ns) { return InUnits(wall_ns, 1000); }
Row Text(const std::string& text) { return text.empty() ? Row() : Row(text); }

Row OwnColumns(const review::TallyRow& row) {
  if (row.like.has_request()) {
    const v1::Request& request = row.like.request();
    return {{"host", request.host()},           {"canonical", row.canonical},
            {"port", request.port()},           {"protocol", EnumName(request.protocol())},
            {"method", Text(request.method())}, {"outcome", EnumName(request.outcome())}};
  }
  if (row.like.has_artifact()) {
    const v1::Artifact& artifact = row.like.artifact();
    return {{"system", artifact.system()},   {"kind", EnumName(artifact.kind())},
            {"name", artifact.name()},       {"outcome", EnumName(artifact.outcome())},
            {"removed", artifact.removed()}, {"identity", Text(artifact.identity())}};
  }
  const v1::Credential& credential = row.like.credential();
  return {{"name", credential.name()},
          {"step", EnumName(credential.step())},
          {"fingerprint", Text(credential.fingerprint())},
          {"identity", Text(credential.identity())},
          {"scope", Text(credential.scope())},
          {"expires", credential.has_expires() ? Time(Nanos(credential.expires())) : Row()},
          {"decoy", credential.decoy()}};
}

}  // namespace
}  // namespace cluster_rows

size_t TableOf(const review::TallyRow& row) {
  if (row.like.has_request()) return 0;
  return row.like.has_artifact() ? 1 : 2;
}

std::string TallyLine(const std::string& pack_id, const review::TallyRow& row) {
  cluster_rows::Row line = cluster_rows::OwnColumns(row);
  line["pack"] = pack_id;
  line["run_id"] = row.run_id;
  line["day"] = cluster_rows::InUnits(row.first, kDay);
  line["first_seen"] = cluster_rows::Time(row.first);
  line["last_seen"] = cluster_rows::Time(row.last);
  line["records"] = row.records;
  line["trusted"] = row.trusted;
  line["outside"] = row.outside;
  line["stream"] = row.stream;
  line["source"] = cluster_rows::Text(row.source);
  return line.dump() + "\n";
}

std::string VerdictLine(const review::PackResult& result, const format::ArchivedPack* pack,
                        const std::vector<std::string>& omissions) {
  cluster_rows::Row line = {{"path", result.path},
                            {"run_id", cluster_rows::Text(result.run_id)},
                            {"task", cluster_rows::Text(result.task)},
                            {"exit_code", review::ExitCode(result)},
                            {"error", cluster_rows::Text(reports::ErrorOf(result))},
                            {"omissions", omissions}};
  if (pack != nullptr) {
    line["pack"] = pack->entry.id;
    line["entry"] = pack->index;
    line["added"] = cluster_rows::Time(pack->added);
  }
  if (result.error.empty() || result.integrity >= verifier::Integrity::kUntrusted)
    line["integrity"] = Name(result.integrity);
  for (const verifier::Claim& claim : result.claims) line[claim.name] = Name(claim.verdict);
  if (!result.error.empty()) line["omissions"] = {"there is no pack to read"};
  return line.dump() + "\n";
}

}  // namespace evpack::cli
